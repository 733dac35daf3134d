#pragma once

#include "core/checkpoint/hdf5/Library.h"
#include "core/numeric/DType.h"
#include "core/numeric/ExponentHistogram.h"

#include <map>

namespace halfwise {

/// Reads and writes the HDF5 datasets of a record, which grow along their first axis. The caller must hold HDF5's lock.
class Columns
{
public:
    using Shape = std::vector<hsize_t>;

    explicit Columns(const hdf5::File& file) : m_file(file) {}

    /// Appends `values` to a dataset as rows of the shape `row`. With an empty shape, each value is a row.
    template <class T>
    void append(const std::string& name, const std::vector<T>& values, const Shape& row = {});
    /// Reads `rows` rows from row `first` on. Throws a bad-input error if the dataset lacks them, or has rows of
    /// another shape.
    template <class T>
    std::vector<T> read(const std::string& name, std::size_t first, std::size_t rows, const Shape& row = {});
    /// Returns a dataset's number of rows, or 0 if there is no such dataset.
    std::size_t length(const std::string& name);
    void writeTexts(const std::string& name, const std::vector<std::string>& texts);

private:
    hid_t open(const std::string& name);
    hdf5::Id create(const std::string& name, hid_t type, hid_t space, hid_t creation) const;
    Shape shapeOf(hid_t dataset) const;
    /// Returns two HDF5 dataspaces: one that selects the rows within the dataset, and one of the same shape for memory.
    std::pair<hdf5::Id, hdf5::Id> select(hid_t dataset, std::size_t first, std::size_t rows, const Shape& row) const;

    const hdf5::File& m_file;
    std::map<std::string, hdf5::Id> m_datasets;
};

/// Says how a measure of one C++ type is stored in a record's dataset: as `kWidth` values of type `Cell`.
template <class Measure>
struct Stored {
    using Cell = Measure;
    static constexpr std::size_t kWidth = 1;

    static void write(const Measure& measure, Cell* cells) { *cells = measure; }
    static void read(const Cell* cells, Measure& measure) { measure = *cells; }
};

/// An optional number is stored as a double, with NaN for no value.
template <>
struct Stored<std::optional<double>> : Stored<double> {
    static void write(const std::optional<double>& measure, Cell* cells) { *cells = measure.value_or(std::nan("")); }
    static void read(const Cell* cells, std::optional<double>& measure)
    {
        measure = std::isnan(*cells) ? std::nullopt : std::optional(*cells);
    }
};

/// An optional index is stored as a signed integer, with -1 for no value.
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
