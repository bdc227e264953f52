#include "slicefit/base/file.hpp"
#include "slicefit/base/http.hpp"
#include "slicefit/base/text.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::base;

TEST_CASE("integers are read whole or not at all") {
  rc::prop("any that fits", [](std::int64_t value) {
    RC_ASSERT(parse_integer(std::to_string(value)).value() == value);
  });
  for (const char* text : {"", " 1", "1 ", "1.0", "0x1", "9223372036854775808"}) {
    CHECK_FALSE(parse_integer(text));
  }
}

TEST_CASE("lines end in LF, CRLF or CR") {
  CHECK(lines("a\r\nb\rc\n\nd") == std::vector<std::string_view>{"a", "b", "c", "", "d"});
}

TEST_CASE("users' text stays text") {
  CHECK(quote("a\x1b[2Jb\n") == "\"a?[2Jb?\"");
  CHECK(url_escape("a.b/../c?d=e") == "a.b%2F..%2Fc%3Fd%3De");
  CHECK(url_escape("..") == "%2E%2E");
}

TEST_CASE("files are read as text, within a limit") {
  const test::TempFolder folder;
  write_text(folder / "bom", "\xEF\xBB\xBFone\rtwo\r\n");
  CHECK(read_text(folder / "bom", kMiB) == "one\ntwo\r\n");
  write_text(folder / "wide", std::string("t\0x\0", 4));
  CHECK_REFUSED(read_text(folder / "wide", kMiB), "not UTF-8");
  write_text(folder / "large", std::string(kMiB + 1, 'x'));
  CHECK_REFUSED(read_text(folder / "large", kMiB), "limit of 1 MiB");
  CHECK_REFUSED(read_text(folder / ".", kMiB), "Is a directory");
  CHECK_REFUSED(write_text(folder / "absent/out", "text"), "No such file");
}
