#include "gpu/tests/KernelCases.h"

#include "core/numeric/ProbeValues.h"
#include "gpu/Walk.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <numeric>
#include <utility>

namespace halfwise::gpu {
namespace {

using Numbers = std::vector<std::int64_t>;

struct Placement {
    Numbers strides;
    std::int64_t start = 0;
};

struct Case {
    std::string name;
    Numbers sizes;
    Placement values;
    Placement reference = values;
};

const std::vector<Case> kCases{
    {"no values", {3, 0}, {{1, 1}}},
    {"no axes", {}, {{}, 1}},
    {"fewer values than reach a boundary", {2}, {{1}, 1}},
    {"ragged ends", {77}, {{1}, 3}},
    {"several packets a thread", {20011}, {{1}, 5}},
    {"boundaries that never meet", {2311}, {{1}, 1}, {{1}, 2}},
    {"permuted", {7, 11, 13}, {{13, 91, 1}, 7}},
    {"permuted in one view only", {37, 64}, {{64, 1}}, {{1, 37}}},
    {"rows of whole packets", {3, 43, 64}, {{9000, 192, 1}, 64}, {{2752, 64, 1}, 8}},
    {"misaligned rows", {9, 64}, {{192, 1}, 1}},
    {"rows that drift off the boundary", {9, 64}, {{67, 1}}, {{64, 1}}},
    {"rows of odd length", {31, 77}, {{80, 1}}},
    {"every third value", {1201}, {{3}, 1}},
    {"overlapping windows", {40, 32}, {{8, 1}}},
    {"broadcast", {3, 101, 2}, {{0, 1, 0}, 3}},
    {"broadcast in one view only", {5, 48}, {{0, 1}}, {{48, 1}}},
    {"the most axes", Numbers(kMaxAxes, 2), {{1, 3, 9, 27, 81, 243, 729, 2187}}},
    {"more axes, which merge", Numbers(kMaxAxes + 1, 2), {{256, 128, 64, 32, 16, 8, 4, 2, 1}}},
};

/// Slices, steps and broadcasts of an array in any order. Half of them keep to multiples of a packet.
Case randomCase(std::uint64_t seed)
{
    std::mt19937_64 random(seed);
    const auto below = [&](std::uint64_t end) { return static_cast<std::int64_t>(random() % end); };
    const std::int64_t unit = seed % 2 == 0 ? 8 : 1;
    Numbers sizes{unit * (1 + below(9))};
    for (std::int64_t more = below(4); more > 0; --more)
        sizes.push_back(1 + below(7));
    const auto place = [&] {
        std::vector<std::size_t> order(sizes.size());
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin() + (below(4) == 0 ? 0 : 1), order.end(), random);
        Placement placement{Numbers(sizes.size()), unit * below(9)};
        std::int64_t step = below(5) == 0 ? 2 : 1;
        for (const std::size_t axis : order) {
            placement.strides[axis] = below(6) == 0 ? 0 : step;
            step = step * sizes[axis] + unit * below(2);
        }
        return placement;
    };
    const Placement values = place();
    return {"random " + std::to_string(seed), sizes, values, below(3) == 0 ? values : place()};
}

double valueAt(DType dtype, const std::byte* data, std::int64_t index)
{
    const auto read = [&](auto value) {
        std::memcpy(&value, data + static_cast<std::size_t>(index) * sizeof value, sizeof value);
        return value;
    };
    return dtype == DType::Fp16   ? fromFp16(read(std::uint16_t{}))
           : dtype == DType::Bf16 ? fromBf16(read(std::uint16_t{}))
           : dtype == DType::Fp32 ? read(0.0F)
                                  : read(0.0);
}

/// A view in the rig's memory, and its values in order. More values lie around it, so a stray read changes a result.
struct Operand {
    std::shared_ptr<std::byte> memory;
    View view;
    std::vector<double> values;

    Operand(const Rig& rig, DType dtype, ProbeKind kind, const Numbers& sizes, const Placement& placement)
    {
        Numbers offsets{placement.start};
        for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
            for (const std::int64_t outer : std::exchange(offsets, {})) {
                for (std::int64_t i = 0; i < sizes[axis]; ++i)
                    offsets.push_back(outer + i * placement.strides[axis]);
            }
        }
        const std::int64_t last = offsets.empty() ? 0 : offsets.back();
        // One seed for all, so that values are their reference in another dtype wherever the two lie alike.
        const ProbeValues probe(dtype, kind, static_cast<std::size_t>(last) + kPacketBytes, 1);
        memory = rig.allocate(probe.bytes.size());
        rig.copy(memory.get(), probe.bytes.data(), probe.bytes.size());
        view = {dtype, memory.get() + static_cast<std::size_t>(placement.start) * widthOf(dtype), sizes,
                placement.strides};
        for (const std::int64_t offset : offsets)
            values.push_back(valueAt(dtype, probe.bytes.data(), offset));
    }

    Statistics statistics() const
    {
        Statistics all;
        for (const double value : values)
            all.add(value);
        return all;
    }

    Deviation deviationFrom(const Operand& reference) const
    {
        const double least = leastMagnitude(view.dtype);
        Deviation all;
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (view.dtype == DType::Fp64 || reference.view.dtype == DType::Fp64)
                all.add(values[i], reference.values[i], least);
            else
                all.add<float>(values[i], reference.values[i], least);
        }
        return all;
    }
};

/// What 2^`doublings` copies of the same values give.
template <class Result>
Result doubled(Result result, int doublings)
{
    for (int i = 0; i < doublings; ++i)
        result.merge(Result(result));
    return result;
}

class Checker
{
public:
    explicit Checker(const Rig& rig) : m_rig(rig) {}

    void expect(bool holds, const std::string& what)
    {
        ++m_cases;
        m_failures += holds ? 0 : 1;
        if (!holds)
            std::printf("wrong: %s\n", what.c_str());
    }

    void scan(const std::string& name, const View& view, const Statistics& expected)
    {
        const auto record = resultOf<ScanRecord>([&](ScanRecord* to) { m_rig.kernels->scan(view, to); });
        expect(expected.agreesWith(toStatistics(record)), "the statistics of " + name);
    }

    void compare(const std::string& name, const View& values, const View& reference, const Deviation& expected)
    {
        const auto record = resultOf<Deviation>([&](Deviation* to) { m_rig.kernels->compare(values, reference, to); });
        expect(expected.agreesWith(record), "the distance of " + name);
    }

    void both(const Case& shape, DType dtype, DType referenceDType, ProbeKind kind)
    {
        const Operand values(m_rig, dtype, kind, shape.sizes, shape.values);
        const Operand reference(m_rig, referenceDType, kind, shape.sizes, shape.reference);
        const auto label = [](DType of) {
            return std::string(std::find_if(kDTypes.begin(), kDTypes.end(), [of](const DTypeInfo& row) {
                                   return row.dtype == of;
                               })->name);
        };
        const std::string name = shape.name + ", dtypes " + label(dtype) + " and " + label(referenceDType) + ", kind " +
                                 std::to_string(static_cast<int>(kind));
        scan(name, values.view, values.statistics());
        compare(name, values.view, reference.view, values.deviationFrom(reference));
    }

    int finish(const char* title) const
    {
        std::printf("%s: %d of %d cases agree\n", title, m_cases - m_failures, m_cases);
        return m_failures;
    }

private:
    template <class Record, class Launch>
    Record resultOf(const Launch& launch) const
    {
        const std::shared_ptr<std::byte> memory = m_rig.allocate(sizeof(Record));
        launch(reinterpret_cast<Record*>(memory.get()));
        Record record{};
        m_rig.copy(&record, memory.get(), sizeof record);
        return record;
    }

    const Rig& m_rig;
    int m_cases = 0;
    int m_failures = 0;
};

bool isRefused(const View& first, const View& second)
{
    try {
        planWalk(first, second);
    } catch (const std::invalid_argument&) {
        return true;
    }
    return false;
}

/// Results are the same value by value, so only the walk shows whether the fast ways are taken.
void checkWalks(Checker& checker)
{
    const View permuted{DType::Fp16, nullptr, {8, 1, 5, 4}, {4, 9, 32, 1}};
    const Walk dense = planWalk(permuted, permuted);
    checker.expect(dense.isAdjacent() && dense.packets == 20, "a permuted view is read as it lies");
    const Walk rows = planWalk({DType::Fp16, nullptr, {5, 64}, {192, 1}}, {DType::Fp32, nullptr, {5, 64}, {64, 1}});
    checker.expect(rows.packets == 80, "aligned rows are read in packets");
    const View mask{DType::Fp32, nullptr, {12, 100}, {0, 1}};
    checker.expect(planWalk(mask, mask).places == 100, "a broadcast view is read once");

    const View scattered{DType::Fp32, nullptr, Numbers(9, 2), {1, 3, 9, 27, 81, 243, 729, 2187, 6561}};
    checker.expect(isRefused(scattered, scattered), "too many axes are refused");
    checker.expect(isRefused(mask, permuted), "two shapes are refused");
    checker.expect(isRefused(mask, {DType::Int32, nullptr, {12, 100}, {0, 1}}), "integers are refused");
}

/// Zeros, but for a few values around the places at which 32 bits run out.
void checkLongViews(const Rig& rig, Checker& checker)
{
    constexpr std::int64_t kHalfway = 1LL << 31;
    constexpr std::int64_t kCount = 2 * kHalfway + 12345;
    constexpr std::int64_t kColumn = 8;
    const std::map<std::int64_t, float> marks{{kColumn + 1, 3},        {kHalfway + kColumn, -5},
                                              {2 * kHalfway - 1, 7},   {2 * kHalfway + kColumn, INFINITY},
                                              {kCount - 99, 0x1p-30F}, {kCount - 1, 0x1p20F}};
    const std::shared_ptr<std::byte> memory = rig.allocate(2 * kCount);
    const auto viewFrom = [&](std::int64_t start, const Numbers& sizes, const Numbers& strides) {
        return View{DType::Bf16, memory.get() + 2 * start, sizes, strides};
    };

    Statistics all;
    all.count = all.zeros = kCount - 1 - marks.size();
    Statistics column;
    column.add(0);
    Deviation fromZero;
    for (const auto& [place, value] : marks) {
        const std::uint16_t bits = toBf16(value);
        rig.copy(memory.get() + 2 * place, &bits, sizeof bits);
        all.add(value);
        if (place % kHalfway == kColumn) {
            column.add(value);
            fromZero.add<float>(value, 0, leastMagnitude(DType::Bf16));
        }
    }
    const View far = viewFrom(kColumn, {3}, {kHalfway});
    checker.scan("a column with offsets past 2^32", far, column);
    checker.compare("a column with offsets past 2^32", far, viewFrom(0, {3}, {1}), fromZero);
    checker.scan("adjacent values past 2^32", viewFrom(1, {kCount - 1}, {1}), all);

    const View windows = viewFrom(0, {70000, 70001}, {3, 1});
    checker.expect(planWalk(windows, windows).offsetsOf(69999ULL * 70001 + 5).first == 69999 * 3 + 5,
                   "a strided place past 2^32");
}

} // namespace

int checkViews(const Rig& rig)
{
    Checker checker(rig);
    checkWalks(checker);
    std::size_t turn = 0;
    for (const Case& shape : kCases) {
        for (const DType dtype : kPlanDTypes) {
            checker.both(shape, dtype, kPlanDTypes.at((turn + turn / 4) % 4), kProbeKinds.at(turn % 5));
            ++turn;
        }
    }
    for (const DType dtype : kPlanDTypes) {
        for (const DType referenceDType : kPlanDTypes) {
            for (const ProbeKind kind : kProbeKinds) {
                checker.both({"adjacent values", {2003}, {{1}, 3}}, dtype, referenceDType, kind);
                checker.both(randomCase(++turn), dtype, referenceDType, kind);
            }
        }
    }
    return checker.finish("Views");
}

int checkLength(const Rig& rig, std::int64_t count)
{
    Checker checker(rig);
    for (const DType dtype : kPlanDTypes) {
        for (const ProbeKind kind : kProbeKinds)
            checker.both({"many values", {count}, {{1}, 1}}, dtype, DType::Fp32, kind);
    }
    return checker.finish("Many values");
}

int checkPast32Bits(const Rig& rig)
{
    constexpr int kDoublings = 33;

    Checker checker(rig);
    for (const ProbeKind kind : kProbeKinds) {
        Operand values(rig, DType::Fp16, kind, {1, 777}, {{0, 1}, 1});
        Operand reference(rig, DType::Fp32, kind, {1, 777}, {{0, 1}, 1});
        values.view.sizes[0] = reference.view.sizes[0] = 1LL << kDoublings;
        checker.scan("2^33 repeats", values.view, doubled(values.statistics(), kDoublings));
        checker.compare("2^33 repeats", values.view, reference.view,
                        doubled(values.deviationFrom(reference), kDoublings));
    }
    checkLongViews(rig, checker);
    return checker.finish("Past 2^32");
}

} // namespace halfwise::gpu
