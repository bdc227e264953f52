#pragma once

#include <source_location>
#include <stdexcept>

namespace slicefit::base {

/// Something a user or a caller gave us is wrong. The text names the place and the cause.
/// Commands exit 2 on it and the server answers 400; any other exception is a fault.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Ends the process when one of our own invariants is broken, in release builds too. The ledger is
/// rebuilt on restart, so stopping is safer than handing out cards from a state we cannot trust.
void invariant(bool holds, const char* what,
               std::source_location where = std::source_location::current());

}  // namespace slicefit::base
