#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// A tensor as an export holds it.
struct ExportedTensor {
    std::string key;
    const StoredTensor* stored;
    DType dtype;
    /// The same for all names of one of the model's tensors. Absent for a tensor that the model does not hold.
    std::optional<std::size_t> identity;

    std::uint64_t byteCount() const { return byteSize(dtype, stored->data.count()); }
};

struct WeightOverflow {
    std::string tensor;
    DType dtype;
    std::uint64_t count;
};

/// What every writer works from: the tensors to write, and their values in the new dtypes, a piece at a time.
class Conversion
{
public:
    /// Ends a writer's work once a finite weight would become infinite, unless that is allowed.
    struct Refusal {
    };

    Conversion(std::vector<ExportedTensor> tensors, bool allowOverflow, std::string stage, const Progress& progress);

    const std::vector<ExportedTensor>& tensors() const { return m_tensors; }
    /// For each tensor, the first that is tied to it and has its dtype: usually itself.
    std::vector<std::size_t> firstOfTies() const;

    /// `data` may be a whole storage, of which the tensors are views.
    void produce(const TensorData& data, DType dtype, const ByteSink& write);
    void produce(const ExportedTensor& tensor, const ByteSink& write)
    {
        produce(tensor.stored->data, tensor.dtype, write);
    }
    /// For bytes that a writer has copied by itself. Throws if the work is cancelled.
    void advance(std::uint64_t bytes);

    /// Finds every overflow with nothing written. `produce` calls it on meeting the first.
    void examine();
    const std::vector<WeightOverflow>& overflows() const { return m_overflows; }

    Metadata metadata;                ///< for the writer to embed
    std::vector<std::string> notes;   ///< from the writer, for the user
    std::vector<std::string> leftOut; ///< what the writer had no place for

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
