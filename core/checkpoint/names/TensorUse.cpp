#include "core/checkpoint/names/TensorUse.h"

#include "core/checkpoint/names/NameWords.h"

namespace halfwise {
namespace {

bool isNamedAsRouterBias(std::string_view name, std::string_view module, std::string_view own)
{
    if (!mentions(own, {"bias", "offset", "correction", "prior"}))
        return false;
    return mentions(name, {"rout", "moe", "expert", "correction", "balanc", "gating", "score"}) ||
           lowerCase(module) == "gate" || lowerCase(lastPart(parentPath(parentPath(name)))) == "gate" ||
           lowerCase(own).starts_with("gate");
}

bool isNamedAsTable(std::string_view name, std::string_view own)
{
    return mentions(name, {"schedul", "sampler"}) ||
           mentions(own,
                    {"alphas",  "alpha_bar", "alpha_hat",   "alphabar", "betas",    "gammas", "cumprod", "posterior",
                     "sigma",   "snr",       "noise_level", "timestep", "position", "coord",  "grid",    "anchor",
                     "boundar", "threshold", "quantile",    "alibi",    "arange",   "decay"}) ||
           hasWord(own, {"pos",     "t",     "ts",    "time",    "times",   "steps",   "abar",
                         "alpha",   "beta",  "bins",  "edges",   "centers", "centres", "levels",
                         "offsets", "range", "index", "indices", "ids",     "table",   "lut"});
}

} // namespace

TensorUse useOf(std::string_view name)
{
    using enum TensorUse;
    if (isNumber(lastPart(name)) && !parentPath(name).empty()) // an item of a list goes by the list's name
        name = parentPath(name);
    const std::string_view own = lastPart(name);
    const std::string_view module = lastPart(parentPath(name));
    const bool isOfNorm = mentions(module, {"norm"}) || hasWord(module, {"ln", "bn", "gn"});

    if (mentions(own, {"running_var", "moving_var"}))
        return Scale;
    if (mentions(own, {"exp_avg_sq", "square_avg", "denom", "divisor"}) ||
        (hasWord(own, {"var", "variance", "variances", "std", "stds", "stdev", "stddev", "eps", "epsilon"}) &&
         !isNamedAsTable(name, own)))
        return Divisor;
    if (!isOfNorm && isNamedAsRouterBias(name, module, own))
        return RouterBias;
    if ((hasWord(own, {"bias", "biases", "mean"}) && !mentions(own, {"posterior", "alibi"})) ||
        (isOfNorm && hasWord(own, {"beta", "b"})))
        return Bias;
    if (mentions(name, {"lora", "adapter", "lokr", "hada_", "oft_", "vera_"}))
        return Adapter;
    if (hasWord(own, {"scale", "scales", "scaling", "gamma", "gain"}))
        return Scale;
    if (isOfNorm || mentions(own, {"weight", "kernel"}) || hasWord(own, {"w"}))
        return Weight;
    if (mentions(own, {"freq", "timescale", "div_term", "theta", "wavelength"}))
        return Frequencies;
    return isNamedAsTable(name, own) ? Table : Unknown;
}

} // namespace halfwise
