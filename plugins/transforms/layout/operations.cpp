#include "operations.hpp"

#include <set>

namespace ferry::layout {
namespace {

/// A checkpoint's size bounds the groups of its real tensors, but not those of empty or repeated ones.
constexpr std::uint64_t most_groups = 1 << 16;

template <class... Parts>
[[noreturn]] void misfit(const View& view, const Parts&... parts) {
  throw Error(Errc::malformed, concat("the shape ", shape_text(view.shape()), ' ', parts...),
              "check that the config is this model's, and that the checkpoint is whole");
}

std::uint64_t size_along(const View& view, std::size_t axis) {
  if (axis >= view.shape().size()) misfit(view, "has no axis ", axis);
  return view.shape()[axis];
}

std::string open_shape_text(const OpenShape& shape) {
  std::string text;
  for (const auto& size : shape) text += concat(text.empty() ? "" : ", ", size ? concat(*size) : "any");
  return '[' + text + ']';
}

void require_shape(const View& view, const OpenShape& shape) {
  const auto fits = [](std::uint64_t size, const auto& wanted) { return size == wanted.value_or(size); };
  if (!std::equal(view.shape().begin(), view.shape().end(), shape.begin(), shape.end(), fits))
    misfit(view, "should be ", open_shape_text(shape));
}

std::function<void(Bundle&)> on_each(ViewChange change) {
  return [change = std::move(change)](Bundle& bundle) {
    for (auto& [numbers, items] : bundle) {
      for (Item& item : items) item.view = change(item.view);
    }
  };
}

/// Each part's size within one group of an axis of this length.
Shape sizes_in_group(const View& whole, std::uint64_t length, const Division& division) {
  std::uint64_t total = 0;
  for (const std::uint64_t size : division.sizes) total = checked_add(total, size);
  if (!division.are_shares && total != length) misfit(whole, "has ", length, " entries where the config gives ", total);
  if (total == 0 || length % total != 0) misfit(whole, "cannot be divided as ", shape_text(division.sizes));
  Shape sizes;
  for (const std::uint64_t share : division.sizes) {
    const std::uint64_t size = share * (length / total);
    if (division.groups == 0 || division.groups > most_groups || size % division.groups != 0)
      misfit(whole, "cannot be divided into ", count_of(division.groups, "group"));
    sizes.push_back(size / division.groups);
  }
  return sizes;
}

void require_items(const std::vector<Item>& items, std::size_t count) {
  if (items.size() != count) malformed("an operation needs ", count_of(count, "tensor"), ", and has ", items.size());
}

Item joined(const std::vector<Item>& items, std::size_t axis, const Division& division) {
  require_items(items, division.sizes.size());
  std::uint64_t length = 0;
  std::vector<std::size_t> origins;
  for (std::size_t part = 0; part < items.size(); ++part) {
    const std::uint64_t size = size_along(items[part].view, axis);
    if (!division.are_shares && size != division.sizes[part])
      misfit(items[part].view, "has ", size, " entries where the config gives ", division.sizes[part]);
    length = checked_add(length, size);
    origins.insert(origins.end(), items[part].origins.begin(), items[part].origins.end());
  }
  const Shape sizes = sizes_in_group(items.front().view, length, division);
  std::vector<View> pieces;
  for (std::uint64_t group = 0; group < division.groups; ++group) {
    for (std::size_t part = 0; part < items.size(); ++part) {
      const View& view = items[part].view;
      if (view.shape()[axis] != sizes[part] * division.groups)
        misfit(view, "does not have its share of ", shape_text(division.sizes));
      pieces.push_back(view.slice(axis, group * sizes[part], sizes[part]));
    }
  }
  return {View::concatenate(pieces, axis), std::move(origins)};
}

std::vector<Item> divided(const Item& whole, std::size_t axis, const Division& division) {
  const std::uint64_t length = size_along(whole.view, axis);
  std::vector<Item> items;
  std::uint64_t begin = 0;
  for (const std::uint64_t size : sizes_in_group(whole.view, length, division)) {
    std::vector<View> pieces;
    while (pieces.size() < division.groups)
      pieces.push_back(whole.view.slice(axis, pieces.size() * (length / division.groups) + begin, size));
    items.push_back({View::concatenate(pieces, axis), whole.origins});
    begin += size;
  }
  return items;
}

/// Makes one item of the items that differ only in that placeholder's number.
void merge_numbered(Bundle& bundle, const std::string& placeholder, std::optional<std::uint64_t> count,
                    const std::function<View(std::vector<View>)>& merge) {
  std::map<Numbers, std::vector<std::vector<Item>>> lists_by_rest;
  for (auto& [numbers, items] : bundle) {
    Numbers rest = numbers;
    if (rest.erase(placeholder) == 0) malformed("its name has no $", placeholder);
    auto& lists = lists_by_rest[rest];
    if (numbers.at(placeholder) != lists.size())
      malformed("its fellow with $", placeholder, " = ", lists.size(), " is missing");
    lists.push_back(std::move(items));
  }
  bundle.clear();
  for (auto& [rest, lists] : lists_by_rest) {
    if (lists.size() != count.value_or(lists.size()))
      malformed("$", placeholder, " has ", count_of(lists.size(), "value"), " where the config gives ",
                count.value_or(0));
    for (std::size_t part = 0; part < lists.front().size(); ++part) {
      std::vector<View> views;
      std::vector<std::size_t> origins;
      for (std::vector<Item>& list : lists) {
        views.push_back(std::move(list[part].view));
        origins.insert(origins.end(), list[part].origins.begin(), list[part].origins.end());
      }
      bundle[rest].push_back({merge(std::move(views)), std::move(origins)});
    }
  }
}

Shape with_axis_replaced(Shape shape, std::size_t axis, const Shape& sizes) {
  const auto place = shape.erase(shape.begin() + std::ptrdiff_t(axis));
  shape.insert(place, sizes.begin(), sizes.end());
  return shape;
}

View transposed(const View& view, std::size_t first, std::size_t second) {
  size_along(view, std::max(first, second));
  std::vector<std::size_t> axes(view.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[first], axes[second]);
  return view.permute(axes);
}

View reshaped(const View& view, const OpenShape& from, const OpenShape& to) {
  require_shape(view, from);
  Shape shape;
  for (const auto& size : to) shape.push_back(size.value_or(1));
  const auto open = std::find(to.begin(), to.end(), std::nullopt);
  if (open != to.end() && element_count(shape) != 0)
    shape[std::size_t(open - to.begin())] = element_count(view.shape()) / element_count(shape);
  return view.reshape(shape);
}

}  // namespace

Operation item_by_item(ViewChange forward, ViewChange backward) {
  return {on_each(std::move(forward)), on_each(std::move(backward))};
}

Operation expect(const OpenShape& shape) {
  const auto check = [shape](Bundle& bundle) {
    for (const auto& [numbers, items] : bundle) {
      for (const Item& item : items) require_shape(item.view, shape);
    }
  };
  return {check, check, true};
}

Operation join(std::size_t axis, const Division& division) {
  return {[=](Bundle& bundle) {
            for (auto& [numbers, items] : bundle) items = {joined(items, axis, division)};
          },
          [=](Bundle& bundle) {
            for (auto& [numbers, items] : bundle) {
              require_items(items, 1);
              items = divided(items.front(), axis, division);
            }
          }};
}

Operation stack(const std::string& placeholder, std::size_t axis, std::optional<std::uint64_t> count,
                std::uint64_t most) {
  const auto forward = [=](Bundle& bundle) {
    merge_numbered(bundle, placeholder, count,
                   [axis](std::vector<View> views) { return View::stack(std::move(views), axis); });
  };
  const auto backward = [=](Bundle& bundle) {
    Bundle made;
    for (const auto& [rest, items] : bundle) {
      const std::uint64_t length = count.value_or(size_along(items.front().view, axis));
      if (length > most / bundle.size())
        throw Error(Errc::limit, concat("it would become more than ", most, " tensors"), "raise --limit tensors");
      for (const Item& item : items) {
        if (size_along(item.view, axis) != length)
          misfit(item.view, "has ", item.view.shape()[axis], " of $", placeholder, " where the config gives ", length);
        const Shape shape = with_axis_replaced(item.view.shape(), axis, {});
        Numbers numbers = rest;
        for (std::uint64_t number = 0; number < length; ++number) {
          numbers[placeholder] = number;
          made[numbers].push_back({item.view.slice(axis, number, 1).reshape(shape), item.origins});
        }
      }
    }
    bundle = std::move(made);
  };
  return {forward, backward};
}

Operation join_numbered(const std::string& placeholder, std::size_t axis, std::uint64_t count) {
  const auto forward = [=](Bundle& bundle) {
    merge_numbered(bundle, placeholder, count,
                   [axis](const std::vector<View>& views) { return View::concatenate(views, axis); });
  };
  const auto backward = [=](Bundle& bundle) {
    Bundle made;
    for (const auto& [rest, items] : bundle) {
      require_items(items, 1);
      const auto& [view, origins] = items.front();
      const std::uint64_t length = size_along(view, axis);
      const std::uint64_t step = count == 0 || count > most_groups ? 0 : (length + count - 1) / count;
      if (step == 0 || step * (count - 1) >= length) misfit(view, "cannot be divided into ", count_of(count, "part"));
      Numbers numbers = rest;
      for (std::uint64_t number = 0; number < count; ++number) {
        numbers[placeholder] = number;
        made[numbers].push_back({view.slice(axis, number * step, std::min(step, length - number * step)), origins});
      }
    }
    bundle = std::move(made);
  };
  return {forward, backward};
}

Operation transpose(std::size_t first, std::size_t second) {
  const auto change = [=](const View& view) { return transposed(view, first, second); };
  return item_by_item(change, change);
}

Operation permute(const std::vector<std::size_t>& axes) {
  std::vector<std::size_t> back(axes.size(), axes.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] < axes.size()) back[axes[axis]] = axis;
  }
  return item_by_item([axes](const View& view) { return view.permute(axes); },
                      [back](const View& view) { return view.permute(back); });
}

Operation reshape(const OpenShape& from, const OpenShape& to) {
  if (std::count(from.begin(), from.end(), std::nullopt) > 1 || std::count(to.begin(), to.end(), std::nullopt) > 1)
    malformed("only one size of a shape can be -1");
  return item_by_item([=](const View& view) { return reshaped(view, from, to); },
                      [=](const View& view) { return reshaped(view, to, from); });
}

Operation unsqueeze(const std::vector<std::size_t>& axes) {
  const std::set<std::size_t> ascending{axes.begin(), axes.end()};
  const auto forward = [ascending](const View& view) {
    Shape shape = view.shape();
    for (const std::size_t axis : ascending) {
      if (axis > shape.size()) misfit(view, "has no place for an axis ", axis);
      shape.insert(shape.begin() + std::ptrdiff_t(axis), 1);
    }
    return view.reshape(shape);
  };
  const auto backward = [ascending](const View& view) {
    Shape shape = view.shape();
    for (auto axis = ascending.rbegin(); axis != ascending.rend(); ++axis) {
      if (size_along(view, *axis) != 1) misfit(view, "should have the size 1 along axis ", *axis);
      shape = with_axis_replaced(shape, *axis, {});
    }
    return view.reshape(shape);
  };
  return item_by_item(forward, backward);
}

Operation interleave(std::size_t axis, std::uint64_t groups) {
  const auto change = [=](bool is_undone) {
    return [=](const View& view) {
      const std::uint64_t length = size_along(view, axis);
      if (groups == 0 || length % groups != 0 || length / groups % 2 != 0)
        misfit(view, "cannot be divided into ", count_of(groups, "group"), " of two halves");
      const std::uint64_t half = length / groups / 2;
      const Shape nested = is_undone ? Shape{groups, half, 2} : Shape{groups, 2, half};
      return transposed(view.reshape(with_axis_replaced(view.shape(), axis, nested)), axis + 1, axis + 2)
          .reshape(view.shape());
    };
  };
  return item_by_item(change(false), change(true));
}

Operation swap_halves(std::size_t axis) {
  const auto change = [axis](const View& view) {
    const std::uint64_t half = size_along(view, axis) / 2;
    if (2 * half != view.shape()[axis]) misfit(view, "has no halves along axis ", axis);
    return View::concatenate({view.slice(axis, half, half), view.slice(axis, 0, half)}, axis);
  };
  return item_by_item(change, change);
}

Operation pad(std::uint64_t from, std::uint64_t to) {
  if (to < from) malformed(from, " rows cannot be padded to ", to);
  const auto forward = [from, to](const View& view) {
    if (size_along(view, 0) != from) misfit(view, "has ", view.shape()[0], " rows where the config gives ", from);
    return view.padded(0, to);
  };
  const auto backward = [from](const View& view) {
    if (size_along(view, 0) < from) misfit(view, "has ", view.shape()[0], " rows where the config gives ", from);
    return view.slice(0, 0, from);
  };
  return item_by_item(forward, backward);
}

Operation for_part(std::size_t part, const Operation& operation) {
  const auto restricted = [part](std::function<void(Bundle&)> change) {
    return [part, change = std::move(change)](Bundle& bundle) {
      for (auto& [numbers, items] : bundle) {
        if (part >= items.size()) malformed("there is no part ", part, " among ", count_of(items.size(), "tensor"));
        Bundle alone{{{}, {items[part]}}};
        change(alone);
        items[part] = std::move(alone.at({}).front());
      }
    };
  };
  return {restricted(operation.forward), restricted(operation.backward), operation.is_only_a_check};
}

}  // namespace ferry::layout
