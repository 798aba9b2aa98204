// Names messages, and finds them again by their payload.
#include "tests/sim/site/posts.hpp"

#include <charconv>
#include <string>

namespace freshgate::sim {
namespace {

constexpr std::string_view post_opening = R"({"n":)";

}  // namespace

Post& Posts::compose(std::size_t sender, Address address, Entry entry, Time now) {
  const std::string serial = std::to_string(posts_.size());
  const std::string& id = plan_.devices[entry.device].id;
  Letter& letter = entry.letter;
  letter.topic = address == Address::one_device    ? "to/" + id
                 : address == Address::all_devices ? "to/all"
                 : address == Address::broker      ? "from/" + id
                                                   : "both/all";
  letter.topic += "/" + std::string(name_of(entry.sort));
  // Each value has one author, so that it is clear which is the last.
  if (entry.sort == Sort::state) letter.topic += "/" + std::to_string(sender);
  if (entry.sort != Sort::state && entry.sort != Sort::status) letter.topic += "/" + serial;
  letter.payload = std::string(post_opening) + serial;
  if (entry.issued) letter.payload += R"(,"at":)" + std::to_string(entry.issued->time_since_epoch().count());
  if (entry.id != 0) letter.payload += R"(,"id":)" + std::to_string(entry.id);
  letter.payload += "}";
  entry.published = now;

  Post& post = posts_.emplace_back(Post{sender, entry});
  const auto add_copy = [&](std::size_t receiver) {
    Entry& copy = post.copies[receiver] = entry;
    copy.device = receiver;
    copy.direction = receiver == cloud ? Direction::from_device : Direction::to_device;
    if (receiver != cloud) copy.letter.qos = std::min(letter.qos, plan_.devices[receiver].qos);
  };
  for (std::size_t device = 0; device < plan_.devices.size(); ++device) {
    if (address == Address::one_device ? device == entry.device : address != Address::broker)
      add_copy(device);
  }
  if (address >= Address::broker && sender != cloud) add_copy(cloud);
  return post;
}

Post* Posts::find(std::string_view payload) {
  if (!payload.starts_with(post_opening)) return nullptr;
  std::size_t serial = 0;
  std::from_chars(payload.data() + post_opening.size(), payload.data() + payload.size(), serial);
  return &posts_.at(serial);
}

Entry* Posts::find(std::string_view payload, std::size_t receiver) {
  Post* post = find(payload);
  if (post == nullptr) return nullptr;
  const auto copy = post->copies.find(receiver);
  return copy == post->copies.end() ? nullptr : &copy->second;
}

void Posts::note_notice(std::string_view topic, std::string_view payload, Entry::Notice fate) {
  for (auto& [receiver, copy] : on_topic(topic_in_notice(payload)).copies) {
    if (receiver != cloud && topic.ends_with(plan_.devices[receiver].id)) copy.note(fate);
  }
}

}  // namespace freshgate::sim
