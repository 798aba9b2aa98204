// Writes and reads the items of stories.
#include "core/model/story_items.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "util/document/utf8.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t item_length_size = 2;

// Every text is cut, so an item always fits, and reaches its string in one copy.
class ItemWriter {
 public:
  ItemWriter(StoryItem::Kind kind, const StoryItem::Label& label) {
    number(kind).number(label.number).number(label.change).time(label.time);
  }

  ItemWriter& number(auto value) {
    auto rest = static_cast<std::uint64_t>(value);
    for (; rest >= 0x80; rest >>= 7U) bytes_[size_++] = static_cast<char>(rest | 0x80U);
    bytes_[size_++] = static_cast<char>(rest);
    return *this;
  }
  ItemWriter& time(UnixTime moment) { return number(moment.time_since_epoch().count()); }
  ItemWriter& text(std::string_view whole, std::size_t limit = max_story_text) {
    const std::string_view start = document::utf8_prefix(whole, limit);
    return number(start.size()).raw(start);
  }
  ItemWriter& payload(const PayloadStart& start) {
    number(start.size << 1U | (start.bytes ? 1U : 0U));
    return start.bytes ? text(*start.bytes, max_story_payload) : *this;
  }
  // They run to the end of the item.
  ItemWriter& user_properties(codec::Properties properties) {
    if (properties.empty()) return *this;
    const std::size_t end = size_ + max_story_text;
    for (const codec::Property& property : properties) {
      if (property.id == codec::PropertyId::user_property && size_ + property.encoded.size() <= end)
        raw(property.encoded);
    }
    return *this;
  }

  void append_to(std::string& items) {
    bytes_[0] = static_cast<char>(size_);
    bytes_[1] = static_cast<char>(size_ >> 8U);
    items.append(bytes_.data(), size_);
  }

 private:
  ItemWriter& raw(std::string_view more) {
    if (!more.empty()) std::memcpy(&bytes_[size_], more.data(), more.size());
    size_ += more.size();
    return *this;
  }

  std::array<char, 7 * max_story_text + max_story_payload + 128> bytes_;
  std::size_t size_ = item_length_size;
};

// What is missing from the end reads as zero or empty, so items can gain members.
class ItemReader {
 public:
  explicit ItemReader(std::string_view bytes) : rest_(bytes) {}

  template <class Number = std::uint64_t>
  Number number() {
    std::uint64_t value = 0;
    const std::size_t most = std::min<std::size_t>(rest_.size(), 10);
    std::size_t used = 0;
    for (std::uint8_t byte = 0x80; byte >= 0x80 && used < most; ++used) {
      byte = static_cast<std::uint8_t>(rest_[used]);
      value |= static_cast<std::uint64_t>(byte & 0x7FU) << (7 * used);
    }
    rest_.remove_prefix(used);
    return static_cast<Number>(value);
  }
  UnixTime time() { return UnixTime(Duration(number<std::int64_t>())); }
  std::string_view text() {
    const auto size = number<std::size_t>();
    const std::string_view start = rest_.substr(0, size);
    rest_.remove_prefix(start.size());
    return start;
  }
  PayloadStart payload() {
    const std::uint64_t size_and_flag = number();
    return {size_and_flag >> 1U, (size_and_flag & 1U) != 0 ? std::optional(text()) : std::nullopt};
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace

void append_item(std::string& items, const StoryItem::Label& label, const Heading& heading) {
  ItemWriter item(StoryItem::Kind::heading, label);
  item.number(heading.direction).number(heading.qos).number(heading.stored);
  item.text(heading.upstream).text(heading.receiver).text(heading.sender).text(heading.id);
  item.text(heading.topic).text(heading.rule).payload(heading.payload).user_properties(heading.properties);
  item.append_to(items);
}

Heading StoryItem::heading() const {
  ItemReader item(body);
  return {.direction = item.number<Direction>(),
          .qos = item.number<codec::QoS>(),
          .stored = item.number<bool>(),
          .upstream = item.text(),
          .receiver = item.text(),
          .sender = item.text(),
          .id = item.text(),
          .topic = item.text(),
          .rule = item.text(),
          .payload = item.payload(),
          .properties = codec::Properties(item.rest())};
}

void append_item(std::string& items, const StoryItem::Label& label, const Step& step) {
  ItemWriter item(StoryItem::Kind::step, label);
  item.number(step.outcome);
  const bool dropped = step.outcome == CommandOutcome::dropped;
  if (dropped || !step.text.empty()) item.text(step.text).payload(step.answer);
  if (dropped) item.number(step.reason).number(step.age.count()).number(step.age_is_bound);
  item.append_to(items);
}

CommandOutcome StoryItem::outcome() const {
  return ItemReader(body).number<CommandOutcome>();
}

Step StoryItem::step() const {
  ItemReader item(body);
  return {.outcome = item.number<CommandOutcome>(),
          .text = item.text(),
          .answer = item.payload(),
          .reason = item.number<DropReason>(),
          .age = Duration(item.number<std::int64_t>()),
          .age_is_bound = item.number<bool>()};
}

void append_item(std::string& items, const StoryItem::Label& label, const Absence& absence) {
  ItemWriter item(StoryItem::Kind::absence, label);
  item.time(absence.from);
  if (absence.until) item.time(*absence.until);
  item.append_to(items);
}

Absence StoryItem::absence() const {
  ItemReader item(body);
  return {item.time(), item.rest().empty() ? std::nullopt : std::optional(item.time())};
}

void split_items(std::string_view items, std::vector<StoryItem>& into) {
  while (items.size() > item_length_size) {
    const std::size_t size = static_cast<std::uint8_t>(items[0]) + 256U * static_cast<std::uint8_t>(items[1]);
    if (size <= item_length_size || size > items.size()) return;
    const std::string_view bytes = items.substr(0, size);
    ItemReader item(bytes.substr(item_length_size));
    const auto kind = item.number<StoryItem::Kind>();
    const StoryItem::Label label{item.number(), item.number(), item.time()};
    into.push_back({label, kind, item.rest(), bytes});
    items.remove_prefix(size);
  }
}

void sort_items(std::vector<StoryItem>& items) {
  const auto in_order = [](const StoryItem& left, const StoryItem& right) {
    if (left.label.number != right.label.number) return left.label.number < right.label.number;
    return left.label.change < right.label.change;
  };
  if (std::ranges::is_sorted(items, in_order)) return;
  // Under load the numbers lie close together, and dealing by them leaves nothing to compare.
  const auto number_of = [](const StoryItem& item) { return item.label.number; };
  const auto [lowest, highest] = std::ranges::minmax(items, {}, number_of);
  const auto shift = std::bit_width((number_of(highest) - number_of(lowest)) / (2 * items.size()));
  const auto pile_of = [&, first = number_of(lowest)](const StoryItem& item) {
    return static_cast<std::size_t>((number_of(item) - first) >> shift);
  };
  std::vector<std::uint32_t> places(pile_of(highest) + 2);
  for (const StoryItem& item : items) ++places[pile_of(item) + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::vector<StoryItem> dealt(items.size());
  for (const StoryItem& item : items) dealt[places[pile_of(item)]++] = item;
  items = std::move(dealt);
  if (!std::ranges::is_sorted(items, in_order)) std::ranges::sort(items, in_order);
}

}  // namespace freshgate::core
