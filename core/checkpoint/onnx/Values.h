#pragma once

#include "core/checkpoint/encoded/Numbers.h"
#include "core/checkpoint/onnx/Model.h"

#include <map>

namespace halfwise::onnx {

/// The values of a tensor as its file stores them.
struct StoredValues {
    std::string_view typeName;
    std::vector<std::int64_t> shape;
    Numbers numbers; ///< If `bits` is not 0, `data` is a vector of the bytes that hold the codes.
};

/// Finds the values of a model's tensors, and maps the files of external data.
class ValueLocator
{
public:
    explicit ValueLocator(std::shared_ptr<const MappedFile> model) : m_model(std::move(model)) {}

    /// Returns nothing for strings and for unknown types. Throws if the values do not fit the shape, or are missing.
    std::optional<StoredValues> valuesOf(const Tensor& tensor);
    std::vector<std::shared_ptr<const MappedFile>> externalFiles() const;

private:
    SharedBytes externalBytes(const Tensor& tensor, std::uint64_t size, const std::string& subject);

    std::shared_ptr<const MappedFile> m_model;
    std::map<std::filesystem::path, std::shared_ptr<const MappedFile>> m_files;
};

/// Returns the dtype with one of ONNX's type numbers, if there is one.
std::optional<DType> dtypeWithId(std::int64_t type);

} // namespace halfwise::onnx
