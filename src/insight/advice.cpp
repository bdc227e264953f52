#include "slicefit/insight/advice.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

#include "stays.hpp"

namespace slicefit::insight {
namespace {

using cluster::Isolation;

constexpr std::size_t kLeastSamples = 30;
constexpr std::int64_t kMemoryStepMib = 256;
constexpr int kCoreStepPercent = 5;
/// A change that spares less than a tenth is not worth a rollout.
constexpr double kWorthChanging = 0.9;
constexpr double kIdlePercent = 1;

/// The profiler's figure is never a process's own, but elsewhere it may show work that the other
/// misses, and the other way round.
const Histogram& compute_of(const Stay& stay, const Summary& summary) {
  const bool by_engine =
      summary.busy.empty() || (!stay.shared && summary.engine.mean() > summary.busy.mean());
  return by_engine ? summary.engine : summary.busy;
}

Measured measure(const std::vector<Stay>& stays, std::size_t part) {
  Measured result;
  double weighted = 0;
  double weight = 0;
  for (const Stay& stay : stays) {
    const Summary& summary = stay.use->parts.at(part);
    if (summary.memory_samples > 0)
      result.peak_mib = std::max(result.peak_mib.value_or(0), summary.peak_mib);
    const Histogram& compute = compute_of(stay, summary);
    if (compute.empty()) continue;
    result.p95_percent =
        std::max(result.p95_percent.value_or(0), compute.quantile(0.95) * stay.compute_scale);
    const auto samples = static_cast<double>(std::max<std::size_t>(1, summary.memory_samples));
    weighted += samples * compute.mean() * stay.compute_scale;
    result.mean_percent = weighted / (weight += samples);
  }
  return result;
}

/// The profiler alone is not believed when it shows nothing.
bool is_unconfirmed(const Stay& stay) {
  const Summary& seen = stay.use->parts.front();
  return seen.busy.empty() && !seen.engine.empty() && seen.engine.quantile(1) == 0 &&
         seen.peak_dram_percent.value_or(100) > kIdlePercent;
}

bool is_idle(const Stay& stay) {
  const Summary& seen = stay.use->parts.front();
  const Histogram& compute = compute_of(stay, seen);
  if (compute.empty()) return seen.memory_samples == 0;
  return compute.quantile(1) <= kIdlePercent && !is_unconfirmed(stay);
}

/// Flat, at about the part of the device that vLLM takes.
bool looks_preallocated(const Stay& stay) {
  const double peak = stay.use->parts.front().peak_mib;
  const auto held = static_cast<double>(stay.held.memory_mib);
  const auto at_peak = std::ranges::count_if(
      stay.use->timeline, [&](const Slot& slot) { return slot.peak_mib >= 0.98 * peak; });
  return peak >= 0.85 * held && peak <= 0.97 * held &&
         10 * at_peak >= 9 * std::ssize(stay.use->timeline);
}

bool spans_devices(const std::vector<Stay>& stays) {
  return std::ranges::any_of(stays, [&](const Stay& one) {
    for (const Stay* other = &one + 1;
         other != stays.data() + stays.size() && other->key->pod == one.key->pod; ++other) {
      if (overlap(*one.use, *other->use)) return true;
    }
    return false;
  });
}

class Adviser {
 public:
  Adviser(const Usage& usage, const ReviewOptions& options) : usage_(usage), options_(options) {}

  void advise(Advice& advice) const {
    std::set<std::string_view> pods;
    advice.held =
        std::ranges::max(advice.stays, {}, [](const Stay& stay) { return stay.held.cards; }).held;
    for (const Stay& stay : advice.stays) {
      pods.insert(stay.key->pod);
      advice.held_card_hours += stay.hours * stay.held.cards;
      if (!stay.copied)
        advice.used_card_hours += stay.hours * stay.compute_scale *
                                  compute_of(stay, stay.use->parts.front()).mean() / 100;
    }
    advice.pods = pods.size();
    advice.measured = measure(advice.stays, 0);
    advice.later = measure(advice.stays, 1);
    if (const std::string gap = what_is_lacking(advice); !gap.empty())
      return conclude(advice, Verdict::thin, gap);
    advice.idle = std::ranges::all_of(advice.stays, is_idle);
    if (std::ranges::any_of(advice.stays, &Stay::copied))
      return conclude(advice, Verdict::copied,
                      "the figures are those of a whole shared card, and not its own");
    if (const std::string why = preallocation(advice); !why.empty())
      return conclude(advice, Verdict::preallocated, why);
    if (std::ranges::any_of(advice.stays, [](const Stay& stay) {
          return stay.use->parts.front().peak_mib >
                 1.05 * static_cast<double>(stay.held.memory_mib);
        })) {
      return conclude(advice, Verdict::keep,
                      "it uses more memory than it holds, or the figures are another card's");
    }
    if (spans_devices(advice.stays))
      return conclude(advice, Verdict::keep, "its pods have several devices each");
    shrink(advice);
  }

 private:
  static void conclude(Advice& advice, Verdict verdict, std::string reason) {
    advice.verdict = verdict;
    advice.reason = std::move(reason);
  }

  /// Replicas that ran side by side saw the same hours of the day, and so count once.
  [[nodiscard]] double hours_seen(const Advice& advice) const {
    std::set<std::int64_t> slots;
    double summed = 0;
    for (const Stay& stay : advice.stays) {
      summed += stay.hours;
      for (const Slot& slot : stay.use->timeline) {
        if (slot.index * usage_.slot_seconds() <= usage_.split().value_or(usage_.last()))
          slots.insert(slot.index);
      }
    }
    return std::min(summed, static_cast<double>(std::ssize(slots) * usage_.slot_seconds()) / 3'600);
  }

  [[nodiscard]] std::string what_is_lacking(const Advice& advice) const {
    std::size_t samples = 0;
    for (const Stay& stay : advice.stays) samples += stay.use->parts.front().memory_samples;
    const double least_hours = static_cast<double>(options_.advice.least_observed.count()) / 3'600;
    if (const double hours = hours_seen(advice); hours < least_hours)
      return fmt::format("seen for {:.1f} h, of the {:.3g} needed", std::floor(hours * 10) / 10,
                         least_hours);
    if (samples < kLeastSamples)
      return fmt::format("{} samples of memory, of the {} needed", samples, kLeastSamples);
    if (!advice.measured.p95_percent) return "no samples of compute";
    if (std::ranges::any_of(advice.stays, is_unconfirmed))
      return "its only measure of compute may be stuck at 0";
    for (const Stay& stay : advice.stays) {
      const std::string& profile = stay.use->profile;
      if (stay.card->memory_mib == 0 && stay.use->product.empty())
        return "the card's memory is unknown; give --model";
      if (stay.card->memory_mib == 0)
        return fmt::format(
            "the card {} is not in the catalogue; name it in full, or add it to the settings",
            base::quote(stay.card->id));
      if (!profile.empty() && stay.card->mig.find(profile) == nullptr)
        return fmt::format("{} has no MIG profile {}", stay.card->id, base::quote(profile));
    }
    return {};
  }

  [[nodiscard]] std::string preallocation(const Advice& advice) const {
    std::optional<double> kv_percent;
    for (const Stay& stay : advice.stays) {
      if (usage_.pods.contains(stay.key->pod))
        kv_percent = std::max(kv_percent, usage_.pods.at(stay.key->pod).peak_kv_percent);
    }
    if (kv_percent)
      return fmt::format(
          "vLLM takes its memory at start, and filled {:.0f}% of its KV cache; see `slicefit size`",
          *kv_percent);
    if (std::ranges::all_of(advice.stays, looks_preallocated))
      return "its memory is flat at about 90%, as vLLM's preallocation is; see `slicefit size`";
    return {};
  }

  /// Nothing if the class is not one of the settings'.
  [[nodiscard]] std::vector<Isolation> permitted(const Advice& advice) const {
    const cluster::Pod pod{.request = {.asks = {{}}}, .class_name = advice.class_name};
    const tenancy::Standing standing = tenancy::standing_of(pod, options_.engine.tenancy);
    // Without the settings a class's limits are unknown, and it is there to set some.
    const bool unknown =
        standing.refusal || (!advice.class_name.empty() && options_.engine.tenancy.classes.empty());
    return unknown ? std::vector<Isolation>{} : standing.request.asks.front().isolations;
  }

  static std::optional<Size> smallest(Isolation isolation, const hardware::CardModel& card,
                                      std::int64_t mib, int cores) {
    if (isolation == Isolation::whole || mib > card.memory_mib) return std::nullopt;
    if (isolation != Isolation::mig) {
      return Size{
          isolation, "", mib, cores,
          std::max(static_cast<double>(mib) / static_cast<double>(card.memory_mib), cores / 100.0)};
    }
    std::optional<Size> best;
    for (const hardware::MigProfile& profile : card.mig.profiles) {
      const Size size{isolation, profile.name, profile.memory_mib,
                      100 * profile.compute_slices / card.mig.compute_slices,
                      1.0 * profile.memory_slices / card.mig.memory_slices};
      if (!profile.has_suffix() && size.memory_mib >= mib && size.core_percent >= cores &&
          (!best || size.cards < best->cards))
        best = size;
    }
    return best;
  }

  void shrink(Advice& advice) const {
    const double factor = 1 + options_.advice.headroom_percent / 100;
    const auto steps = [&](double amount, double step) {
      return std::max(1.0, std::ceil(amount * factor / step - 1e-9));
    };
    const auto mib = static_cast<std::int64_t>(steps(*advice.measured.peak_mib, kMemoryStepMib)) *
                     kMemoryStepMib;
    const int cores =
        static_cast<int>(steps(*advice.measured.p95_percent, kCoreStepPercent)) * kCoreStepPercent;
    // The advice has to hold on every card that the workload runs on, and a profile is one card's.
    const auto memory_of = [](const Stay& stay) { return stay.card->memory_mib; };
    const hardware::ModelPtr card = std::ranges::min(advice.stays, {}, memory_of).card;
    const bool one_model =
        std::ranges::count(advice.stays, card, &Stay::card) == std::ssize(advice.stays);

    const std::vector<Isolation> isolations = permitted(advice);
    if (isolations.empty())
      return conclude(advice, Verdict::keep, "its class is not in the settings");
    for (const Isolation isolation : isolations) {
      const auto size = isolation == Isolation::mig && !one_model
                            ? std::nullopt
                            : smallest(isolation, *card, mib, cores);
      const double to_beat =
          advice.advised ? advice.advised->cards - 1e-9 : kWorthChanging * advice.held.cards;
      if (size && size->cards <= to_beat) advice.advised = size;
    }
    if (advice.advised) return conclude(advice, Verdict::shrink, "");
    const auto share = smallest(Isolation::mps, *card, mib, cores);
    conclude(advice, Verdict::keep,
             share && share->cards <= kWorthChanging * advice.held.cards
                 ? "its class allows nothing smaller that holds it"
                 : "with headroom, it uses what it holds");
  }

  const Usage& usage_;
  const ReviewOptions& options_;
};

double spared_card_hours(const Advice& advice) {
  double spared = 0;
  for (const Stay& stay : advice.stays)
    spared += advice.advised ? stay.hours * (stay.held.cards - advice.advised->cards) : 0;
  return spared;
}

std::vector<Advice> by_workload(const Usage& usage, const ReviewOptions& options) {
  std::map<std::pair<std::string, std::string>, Advice> workloads;
  for (Stay& stay : stays_of(usage, options)) {
    const std::string& name = stay.key->pod;
    PodFacts pod = usage.pods.contains(name) ? usage.pods.at(name) : PodFacts{};
    if (pod.workload.empty()) pod.workload = workload_by_name(name);
    Advice& advice = workloads[{pod.workload, pod.class_name}];
    if (advice.stays.empty()) {
      const std::string ns = name.substr(0, name.find('/'));
      if (pod.team.empty())
        pod.team = tenancy::standing_of({.ref = {.ns = ns}}, options.engine.tenancy).team;
      advice = {pod.workload, pod.team.empty() ? ns : pod.team, pod.class_name};
    }
    advice.stays.push_back(std::move(stay));
  }
  std::vector<Advice> all;
  all.reserve(workloads.size());
  for (auto& [key, advice] : workloads) all.push_back(std::move(advice));
  return all;
}

std::vector<TeamAdvice> by_team(const std::vector<Advice>& workloads) {
  std::map<std::string, TeamAdvice> teams;
  for (const Advice& advice : workloads) {
    TeamAdvice& team = teams.try_emplace(advice.team, TeamAdvice{advice.team}).first->second;
    ++team.workloads;
    team.held_card_hours += advice.held_card_hours;
    team.used_card_hours += advice.used_card_hours;
    team.idle_card_hours += advice.idle ? advice.held_card_hours : 0;
    team.spared_card_hours += spared_card_hours(advice);
    if (advice.verdict == Verdict::copied || !advice.measured.peak_mib ||
        advice.held.memory_mib == 0)
      continue;
    team.held_gib += static_cast<double>(advice.held.memory_mib) / 1024;
    team.peak_gib += *advice.measured.peak_mib / 1024;
  }
  std::vector<TeamAdvice> all;
  all.reserve(teams.size());
  for (auto& [name, team] : teams) all.push_back(std::move(team));
  return all;
}

void note_odd_units(Review& review) {
  const auto most = [&](std::optional<double> Measured::* figure) {
    double highest = 0;
    for (const Advice& advice : review.workloads)
      highest = std::max(highest, (advice.measured.*figure).value_or(0));
    return highest;
  };
  if (most(&Measured::p95_percent) <= 1 && most(&Measured::mean_percent) > 0)
    review.notes.emplace_back(
        "Compute stays within 1%. If the samples are fractions and not percent, this advice is "
        "wrong.");
  if (most(&Measured::peak_mib) < kMemoryStepMib && most(&Measured::peak_mib) > 0)
    review.notes.emplace_back(
        "Memory stays below 256 MiB. If the samples are GiB, this advice is wrong.");
}

}  // namespace

std::string Size::text() const {
  if (isolation == Isolation::whole) return "whole card";
  if (isolation == Isolation::mig) return profile;
  const std::string size =
      memory_mib > 0 ? fmt::format("{} MiB", memory_mib) : fmt::format("{:.2f} card", cards);
  return fmt::format("{}{} ({})", size, core_percent > 0 ? fmt::format(", {}%", core_percent) : "",
                     to_string(isolation));
}

std::string_view to_string(Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames{"shrink", "keep", "thin", "copied",
                                                   "preallocated"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

bool Advice::overran_memory() const {
  return advised && later.peak_mib > static_cast<double>(advised->memory_mib);
}

bool Advice::overran_compute() const {
  return advised && later.p95_percent > advised->core_percent;
}

Review review(const Usage& usage, const ReviewOptions& options) {
  Review result{&usage, by_workload(usage, options)};
  if (result.workloads.empty()) {
    throw base::InputError(options.only_namespace.empty()
                               ? "no series names a pod; dcgm-exporter adds pods only with "
                                 "DCGM_EXPORTER_KUBERNETES=true"
                               : fmt::format("no pod in the namespace {} has samples",
                                             base::quote(options.only_namespace)));
  }
  const Adviser adviser(usage, options);
  for (Advice& advice : result.workloads) adviser.advise(advice);
  std::ranges::sort(result.workloads, {}, [](const Advice& advice) {
    return std::tuple(-(advice.idle ? advice.held_card_hours : spared_card_hours(advice)),
                      -advice.held_card_hours, std::string_view(advice.workload),
                      std::string_view(advice.class_name));
  });
  result.teams = by_team(result.workloads);
  result.cards_before = cards_in_replay(result.workloads, options.engine, false);
  result.cards_after = cards_in_replay(result.workloads, options.engine, true);
  if (!options.engine.tenancy.classes.empty() &&
      std::ranges::all_of(result.workloads, &std::string::empty, &Advice::class_name)) {
    result.notes.emplace_back(
        "No series gives a pod's class, so every isolation counts as permitted. Have Prometheus "
        "scrape slicefit, or kube-state-metrics pass on the label slicefit.io/class.");
  }
  note_odd_units(result);
  return result;
}

}  // namespace slicefit::insight
