#include "gpu/Walk.h"

namespace halfwise::gpu {
namespace {

/// Sorts the axes by stride, and joins each to the one within it that it continues in both views.
void setAxes(Walk& walk, std::vector<Walk::Axis> axes)
{
    const auto step = [](const Walk::Axis& axis) {
        return axis.stride.second != 0 ? axis.stride.second : axis.stride.first;
    };
    std::sort(axes.begin(), axes.end(), [&](const auto& a, const auto& b) { return step(a) < step(b); });
    walk.axes[0] = axes.empty() ? Walk::Axis{1, {1, 1}} : axes[0];
    walk.rank = 1;
    for (std::size_t i = 1; i < axes.size(); ++i) {
        Walk::Axis& inner = walk.axes[walk.rank - 1];
        if (axes[i].stride.first == inner.size * inner.stride.first &&
            axes[i].stride.second == inner.size * inner.stride.second)
            inner.size *= axes[i].size;
        else if (walk.rank < kMaxAxes)
            walk.axes[walk.rank++] = axes[i];
        else
            throw std::invalid_argument("The view has too many separate axes for the kernels.");
    }
}

/// Packets need adjacent values that reach a boundary in both views at once. Rows must be whole packets besides.
void setPackets(Walk& walk, const View& first, const View& second)
{
    const std::size_t length = kPacketBytes / std::max(widthOf(first.dtype), widthOf(second.dtype));
    const auto toBoundary = [&](const View& view) {
        return (length - reinterpret_cast<std::uintptr_t>(view.data) / widthOf(view.dtype) % length) % length;
    };
    const Walk::Axis& row = walk.axes[0];
    const std::size_t leading = toBoundary(first);
    const bool rowsAreWhole = leading == 0 && row.size % length == 0 &&
                              std::all_of(walk.axes + 1, walk.axes + walk.rank, [&](const Walk::Axis& axis) {
                                  return axis.stride.first % length == 0 && axis.stride.second % length == 0;
                              });
    if (row.stride.first != 1 || row.stride.second != 1 || leading != toBoundary(second) ||
        (walk.rank > 1 && !rowsAreWhole))
        return;
    walk.leading = std::min(leading, walk.places);
    walk.packets = (walk.places - walk.leading) / length;
}

} // namespace

Walk planWalk(const View& first, const View& second)
{
    if (!isPlanDType(first.dtype) || !isPlanDType(second.dtype))
        throw std::invalid_argument("Only fp16, bf16, fp32 and fp64 values can be measured.");
    if (first.sizes != second.sizes)
        throw std::invalid_argument("Only views of one shape can be compared.");

    Walk walk{};
    if (std::find(first.sizes.begin(), first.sizes.end(), 0) != first.sizes.end())
        return walk;
    walk.places = walk.repeats = 1;
    std::vector<Walk::Axis> axes;
    axes.reserve(first.sizes.size());
    for (std::size_t i = 0; i < first.sizes.size(); ++i) {
        const Walk::Axis axis{
            static_cast<std::size_t>(first.sizes[i]),
            {static_cast<std::size_t>(first.strides.at(i)), static_cast<std::size_t>(second.strides.at(i))}};
        if (axis.size == 1 || (axis.stride.first == 0 && axis.stride.second == 0)) {
            walk.repeats *= axis.size;
        } else {
            walk.places *= axis.size;
            axes.push_back(axis);
        }
    }
    setAxes(walk, std::move(axes));
    setPackets(walk, first, second);
    return walk;
}

} // namespace halfwise::gpu
