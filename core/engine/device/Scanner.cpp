#include "core/engine/device/Scanner.h"

#include "core/engine/exec/Tensors.h"
#include "core/numeric/Compare.h"
#include "core/numeric/Scan.h"

namespace halfwise {
namespace {

class HostScanner : public Scanner
{
public:
    Ticket add(const at::Tensor& tensor) override
    {
        const at::Tensor values = dense(tensor).cpu();
        m_results.push_back(scanValues(dtypeOf(values.scalar_type()), values.const_data_ptr(),
                                       static_cast<std::size_t>(values.numel())));
        return m_results.size() - 1;
    }

    Ticket compare(const at::Tensor& value, const at::Tensor& reference) override
    {
        const auto [got, wanted] = denseAlike(value.cpu(), reference.cpu());
        m_deviations.push_back(compareValues(dtypeOf(got.scalar_type()), got.const_data_ptr(),
                                             dtypeOf(wanted.scalar_type()), wanted.const_data_ptr(),
                                             static_cast<std::size_t>(got.numel())));
        return m_deviations.size() - 1;
    }

    bool defers() const override { return false; }
    const Statistics* peek(Ticket ticket) const override { return &m_results[ticket]; }
    std::vector<Statistics> collect() override { return std::exchange(m_results, {}); }
    std::vector<Deviation> collectDeviations() override { return std::exchange(m_deviations, {}); }

private:
    std::vector<Statistics> m_results;
    std::vector<Deviation> m_deviations;
};

} // namespace

std::unique_ptr<Scanner> makeHostScanner()
{
    return std::make_unique<HostScanner>();
}

Statistics scanNow(const Scanner::Factory& factory, const at::Tensor& tensor)
{
    const std::unique_ptr<Scanner> scanner = factory();
    scanner->add(tensor);
    return scanner->collect().at(0);
}

} // namespace halfwise
