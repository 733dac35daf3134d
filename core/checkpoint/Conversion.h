#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/lowbit/Quantisation.h"

namespace halfwise {

/// One tensor of an export: its key in the new file, the stored tensor that it is made from, and its new dtype.
struct ExportedTensor {
    std::string key;
    const StoredTensor* stored;
    DType dtype;
    /// An index that all names of one tied tensor share. Absent for a tensor that the model does not hold.
    std::optional<std::size_t> identity;
    /// Present for a linear layer's weight in a low-bit format, which only the safetensors writer takes.
    std::optional<Quantisation> quantisation;

    std::uint64_t byteCount() const;
    /// Returns `key`, or for a quantised weight the key of each of its parts.
    std::vector<std::string> keysInFile() const;
};

/// A tensor of which `count` finite values become infinite in `dtype`.
struct WeightOverflow {
    std::string tensor;
    DType dtype;
    std::uint64_t count;
};

/// The input of every format's writer: the tensors to write, and their values in the new dtypes, a piece at a time.
class Conversion
{
public:
    /// Thrown through a writer when a finite weight would become infinite and overflow is not allowed.
    struct Refusal {
    };

    Conversion(std::vector<ExportedTensor> tensors, bool allowOverflow, std::string stage, const Progress& progress);

    const std::vector<ExportedTensor>& tensors() const { return m_tensors; }
    /// Returns for each tensor the index of the first tensor tied to it in the same dtype, or else its own index.
    std::vector<std::size_t> firstOfTies() const;

    /// Passes the values of `data`, converted to `dtype`, to `write`. `data` may be a whole storage that tensors view.
    void produce(const TensorData& data, DType dtype, const ByteSink& write);
    void produce(const ExportedTensor& tensor, const ByteSink& write)
    {
        produce(tensor.stored->data, tensor.dtype, write);
    }
    /// Reports progress for bytes that a writer has copied without `produce`. Throws if the export is cancelled.
    void advance(std::uint64_t bytes);

    /// Finds every tensor that overflows its new dtype, writing nothing. `produce` calls this at the first overflow.
    void examine();
    const std::vector<WeightOverflow>& overflows() const { return m_overflows; }

    Metadata metadata;                ///< The metadata to store in the exported file.
    std::vector<std::string> notes;   ///< Sentences for the user about the export, which the format's writer adds.
    std::vector<std::string> leftOut; ///< What the original checkpoint holds and the exported format cannot.

private:
    std::vector<ExportedTensor> m_tensors;
    bool m_allowOverflow;
    std::string m_stage;
    const Progress& m_progress;
    double m_total = 0;
    double m_done = 0;
    double m_reported = -1;
    bool m_isExamined = false;
    std::vector<WeightOverflow> m_overflows;
    std::vector<std::byte> m_buffer;
};

} // namespace halfwise
