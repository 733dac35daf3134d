#include "core/analysis/fixes/Replacement.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

using Form = Site::Operand::Form;

/// Collects changes to a statement.
class Rewriter
{
public:
    explicit Rewriter(const Site& site) : m_site(site) {}

    void replace(Site::Span span, std::string text) { m_edits.push_back({span, std::move(text)}); }
    void insert(std::size_t place, std::string text) { replace({place, place}, std::move(text)); }

    /// Calls `method`, such as ".float()", on an operand.
    void cast(const Site::Operand& operand, const std::string& method)
    {
        const std::string text = m_site.at(operand.span);
        replace(operand.span, operand.form == Form::Several    ? fmt::format("tuple(t{} for t in {})", method, text)
                              : operand.form == Form::Compound ? fmt::format("({}){}", text, method)
                                                               : text + method);
    }

    void castResult(const std::string& method)
    {
        if (!m_site.givesTensor)
            return;
        const bool isOperator =
            std::any_of(m_site.operands.begin(), m_site.operands.end(),
                        [&](const auto& operand) { return operand.span.end == m_site.expression.end; }) ||
            !m_site.at(m_site.expression).ends_with(')');
        m_edits.insert(m_edits.begin(), {{m_site.expression.start, m_site.expression.start}, isOperator ? "(" : ""});
        insert(m_site.expression.end, (isOperator ? ")" : "") + method);
    }

    /// Calls the module on cast copies of its parameters. False if its arguments are not all positional.
    bool castParameters(const std::string& method)
    {
        if (!m_site.callee || m_site.arguments.empty())
            return false;
        m_edits.insert(m_edits.begin(),
                       {{m_site.expression.start, m_site.arguments.front().start},
                        fmt::format("torch.func.functional_call({0}, {{k: p{1} for k, p in {0}.named_parameters()}}, (",
                                    m_site.at(*m_site.callee), method)});
        replace({m_site.arguments.back().end, m_site.expression.end}, m_site.arguments.size() == 1 ? ",))" : "))");
        return true;
    }

    /// Returns the new statement, or nothing if there is no change or two collide. With `device`, it turns autocast
    /// off.
    std::string result(const std::string& device = {})
    {
        std::stable_sort(m_edits.begin(), m_edits.end(), [](auto& a, auto& b) { return a.span.start < b.span.start; });
        std::string text;
        std::size_t done = 0;
        for (const auto& [span, replacement] : m_edits) {
            if (span.start < done)
                return {};
            text += m_site.at({done, span.start}) + replacement;
            done = span.end;
        }
        text += m_site.text.substr(done);
        if (text == m_site.text)
            return {};
        if (!device.empty()) {
            for (std::size_t end = 0; (end = text.find('\n', end + 1)) != std::string::npos;)
                text.insert(end + 1, "    ");
            text = fmt::format("with torch.autocast({}, enabled=False):\n    {}", device, text);
        }
        return !m_site.knowsTorch && text.find("torch.") != std::string::npos ? "import torch\n" + text : text;
    }

private:
    struct Edit {
        Site::Span span;
        std::string text;
    };

    const Site& m_site;
    std::vector<Edit> m_edits;
};

/// The dtypes of a site's operands at a refused call.
class Operands
{
public:
    Operands(const Operation& operation, const Repair& repair)
        : m_site(*operation.site), m_dtypes(m_site.operands.size())
    {
        // One call in Python can be several operators, whose operands are then other tensors.
        if (operation.siteOperands.size() != repair.operands.size())
            return;
        for (std::size_t index = 0; index < repair.operands.size(); ++index) {
            const auto operand = static_cast<std::size_t>(operation.siteOperands[index]);
            if (operand < m_dtypes.size() && m_dtypes[operand].value_or(repair.dtype) == repair.dtype)
                m_dtypes[operand] = repair.operands[index];
            m_hasHiddenMisfit =
                m_hasHiddenMisfit || (operand >= m_dtypes.size() && repair.operands[index] != repair.dtype);
        }
    }

    bool mayDiffer(std::size_t operand, DType dtype) const { return m_dtypes[operand] != dtype; }
    /// Whether a tensor that had to be cast is not written in the statement, such as a module's weight.
    bool hasHiddenMisfit() const { return m_hasHiddenMisfit; }

    /// The first operand that is a plain name, and has the dtype if one is given. Empty if there is none.
    std::string name(std::optional<DType> dtype = {}) const
    {
        for (std::size_t index = 0; index < m_dtypes.size(); ++index) {
            if (m_site.operands[index].form == Form::Name && (!dtype || m_dtypes[index] == dtype))
                return m_site.at(m_site.operands[index].span);
        }
        return {};
    }

    /// Returns the name of a tensor that has the module's dtype, unless that is an operand, whose dtype is known
    /// better.
    std::string witness() const
    {
        const auto isIt = [&](const Site::Operand& operand) { return m_site.at(operand.span) == m_site.dtypeVariable; };
        return std::any_of(m_site.operands.begin(), m_site.operands.end(), isIt) ? "" : m_site.dtypeVariable;
    }

private:
    const Site& m_site;
    std::vector<std::optional<DType>> m_dtypes;
    bool m_hasHiddenMisfit = false;
};

/// A cast that follows a tensor keeps the line right under every plan, so a fixed dtype is the last resort.
std::string castLike(const std::string& tensor, DType otherwise)
{
    return tensor.empty() ? fmt::format(".{}()", castMethod(otherwise)) : fmt::format(".to({}.dtype)", tensor);
}

std::string forMismatch(const Site& site, const Operands& operands, const Repair& repair)
{
    Rewriter rewriter(site);
    if (operands.hasHiddenMisfit() && site.callee)
        return rewriter.castParameters(castLike(operands.name(), repair.result)) ? rewriter.result() : "";

    const bool hasDestination = repair.writes && !site.callee && !site.operands.empty();
    std::string anchor = hasDestination && site.operands[0].form == Form::Name ? site.at(site.operands[0].span)
                                                                               : operands.name(repair.dtype);
    if (anchor.empty())
        anchor = !site.weight.empty() || repair.dtype != repair.result ? site.weight : operands.witness();
    for (std::size_t index = hasDestination ? 1 : 0; index < site.operands.size(); ++index) {
        if (operands.mayDiffer(index, repair.dtype))
            rewriter.cast(site.operands[index], castLike(anchor, repair.dtype));
    }
    if (!repair.writes && repair.result != repair.dtype && !site.operands.empty())
        rewriter.castResult(castLike(operands.name(repair.result), repair.result));
    return rewriter.result();
}

std::string forMissingKernel(const Site& site, const Operands& operands, const Repair& repair, bool underAutocast)
{
    if (repair.writes || site.operands.empty() || (underAutocast && !site.isSimple))
        return {};
    Rewriter rewriter(site);
    for (const Site::Operand& operand : site.operands)
        rewriter.cast(operand, ".float()");
    if (!site.weight.empty() && !rewriter.castParameters(".float()"))
        return {};
    const bool followsModule = !repair.operands.empty() && repair.operands[0] == repair.result;
    const std::string name = operands.name().empty() && followsModule ? operands.witness() : operands.name();
    if (!underAutocast)
        rewriter.castResult(castLike(name, repair.operands.empty() ? DType::Fp32 : repair.operands[0]));
    return rewriter.result(!underAutocast ? "" : name.empty() ? R"("cuda")" : name + ".device.type");
}

std::string forConstant(const Site& site, const Operands& operands, const Repair& repair, bool isBound)
{
    Rewriter rewriter(site);
    const std::string name = operands.name();
    const std::string dtype = name.empty() ? fmt::format("torch.{}", torchName(repair.dtype)) : name + ".dtype";
    for (const Site::Constant& constant : site.constants) {
        const std::string limit = fmt::format("torch.finfo({}).{}", dtype, constant.isNegative ? "min" : "max");
        // A fill only has to be huge, while a bound should go on holding in the wider dtypes.
        rewriter.replace(constant.span, isBound ? fmt::format("{}({}, {})", constant.isNegative ? "max" : "min",
                                                              site.at(constant.span), limit)
                                                : limit);
    }
    return rewriter.result();
}

/// A norm in training mode would update the cast copies of its running statistics, which are its last operands.
bool wouldCastStatistics(const Operation& operation, const Repair& repair)
{
    const auto has = [&](std::string_view name, Argument::Kind kind) {
        return std::ranges::any_of(operation.inputs, [&](const auto& input) {
            return input.first == name && input.second.kind == kind &&
                   (kind != Argument::Kind::Bool || input.second.integer != 0);
        });
    };
    return has("running_var", Argument::Kind::Value) &&
           (has("training", Argument::Kind::Bool) || has("use_input_stats", Argument::Kind::Bool)) &&
           !repair.operands.empty() && repair.operands.back() != repair.dtype;
}

} // namespace

std::string replacementFor(const Step& step, const Repair& repair)
{
    if (!step.operation || !step.operation->site || wouldCastStatistics(*step.operation, repair))
        return {};
    const Site& site = *step.operation->site;
    const Operands operands(*step.operation, repair);
    switch (repair.kind) {
    case FindingKind::DTypeMismatch: return forMismatch(site, operands, repair);
    case FindingKind::NoKernel: return forMissingKernel(site, operands, repair, step.autocast.has_value());
    default: return forConstant(site, operands, repair, step.operatorName().starts_with("aten.cl")); // clamp and clip
    }
    return {};
}

} // namespace halfwise
