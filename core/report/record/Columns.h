#pragma once

#include "core/checkpoint/hdf5/Library.h"
#include "core/numeric/DType.h"
#include "core/numeric/ExponentHistogram.h"

#include <map>

namespace halfwise {

/// The datasets of a record, which grow along their first axis. The caller holds HDF5's lock.
class Columns
{
public:
    using Shape = std::vector<hsize_t>;

    explicit Columns(const hdf5::File& file) : m_file(file) {}

    /// Adds one row of this shape, or with an empty shape one row for each value.
    template <class T>
    void append(const std::string& name, const std::vector<T>& values, const Shape& row = {});
    /// Throws a bad-input error if the dataset lacks these rows, or has rows of another shape.
    template <class T>
    std::vector<T> read(const std::string& name, std::size_t first, std::size_t rows, const Shape& row = {});
    /// 0 if there is no such dataset.
    std::size_t length(const std::string& name);
    void writeTexts(const std::string& name, const std::vector<std::string>& texts);

private:
    hid_t open(const std::string& name);
    hdf5::Id create(const std::string& name, hid_t type, hid_t space, hid_t creation) const;
    Shape shapeOf(hid_t dataset) const;
    /// The rows within the dataset, and the same as a space of their own.
    std::pair<hdf5::Id, hdf5::Id> select(hid_t dataset, std::size_t first, std::size_t rows, const Shape& row) const;

    const hdf5::File& m_file;
    std::map<std::string, hdf5::Id> m_datasets;
};

/// How each kind of measure lies in a dataset: as `kWidth` values of type `Cell`.
template <class Measure>
struct Stored {
    using Cell = Measure;
    static constexpr std::size_t kWidth = 1;

    static void write(const Measure& measure, Cell* cells) { *cells = measure; }
    static void read(const Cell* cells, Measure& measure) { measure = *cells; }
};

/// NaN stands for no value.
template <>
struct Stored<std::optional<double>> : Stored<double> {
    static void write(const std::optional<double>& measure, Cell* cells) { *cells = measure.value_or(std::nan("")); }
    static void read(const Cell* cells, std::optional<double>& measure)
    {
        measure = std::isnan(*cells) ? std::nullopt : std::optional(*cells);
    }
};

/// -1 stands for no value.
template <>
struct Stored<std::optional<std::size_t>> : Stored<std::int64_t> {
    static void write(const std::optional<std::size_t>& measure, Cell* cells)
    {
        *cells = measure ? static_cast<Cell>(*measure) : -1;
    }
    static void read(const Cell* cells, std::optional<std::size_t>& measure)
    {
        measure = *cells < 0 ? std::nullopt : std::optional(static_cast<std::size_t>(*cells));
    }
};

/// A dtype is stored as its position in `kCodes`, which the record format fixes.
template <>
struct Stored<DType> : Stored<std::uint8_t> {
    static constexpr std::array kCodes{DType::Fp16, DType::Bf16, DType::Fp32, DType::Fp64};

    static void write(DType measure, Cell* cells)
    {
        *cells = static_cast<Cell>(std::ranges::find(kCodes, measure) - kCodes.begin());
    }
    static void read(const Cell* cells, DType& measure)
    {
        measure = *cells < kCodes.size() ? kCodes[*cells] : DType::Fp64;
    }
};

template <>
struct Stored<ExponentHistogram> : Stored<std::uint64_t> {
    static constexpr std::size_t kWidth = kExponentBins;

    static void write(const ExponentHistogram& measure, Cell* cells)
    {
        for (int exponent = measure.first; exponent < measure.end(); ++exponent)
            cells[std::clamp(exponent + ExponentHistogram::kBias, 0, kExponentBins - 1)] += measure.at(exponent);
    }
    static void read(const Cell* cells, ExponentHistogram& measure)
    {
        measure = ExponentHistogram::of(std::span<const Cell, kWidth>(cells, kWidth));
    }
};

} // namespace halfwise
