// Writes Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "core/journal/journal_counts.hpp"

namespace freshgate::admin {

class Exposition {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // A counter if the name ends in _total, else a gauge. The samples that follow belong to it.
  Exposition& metric(std::string_view name, std::string_view help) {
    name_ = name;
    introduce(help, name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  void histogram(std::string_view name, std::string_view help, const core::Histogram& histogram) {
    name_ = name;
    introduce(help, "histogram");
    const auto& bounds = core::Histogram::bounds_ms;
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < histogram.buckets.size(); ++i) {
      const std::string bound =
          i < bounds.size() ? fmt::format("{}", static_cast<double>(bounds[i]) / 1e3) : "+Inf";
      line(std::to_string(count += histogram.buckets[i]), {{"le", bound}}, "_bucket");
    }
    line(fmt::format("{}", static_cast<double>(histogram.sum.count()) / 1e3), {}, "_sum");
    line(std::to_string(count), {}, "_count");
  }

  Exposition& sample(std::uint64_t value, Labels labels = {}) { return line(std::to_string(value), labels); }
  Exposition& seconds(double value) { return line(fmt::format("{}", value), {}); }
  Exposition& by_direction(const std::array<std::uint64_t, 2>& values) {
    return sample(values[0], {{"direction", "to_device"}}).sample(values[1], {{"direction", "from_device"}});
  }

  std::string take() { return std::move(text_); }

 private:
  void introduce(std::string_view help, std::string_view type) {
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  Exposition& line(const std::string& value, Labels labels, std::string_view suffix = {}) {
    text_.append(name_).append(suffix);
    char separator = '{';
    for (const auto& [name, content] : labels) {
      text_.append(1, std::exchange(separator, ',')).append(name).append("=\"");
      for (const char letter : content) {
        if (letter == '\\' || letter == '"' || letter == '\n') text_ += '\\';
        text_ += letter == '\n' ? 'n' : letter;
      }
      text_ += '"';
    }
    text_.append(labels.size() == 0 ? " " : "} ").append(value).append("\n");
    return *this;
  }

  std::string_view name_;
  std::string text_;
};

}  // namespace freshgate::admin
