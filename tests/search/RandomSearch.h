#pragma once

#include "core/search/ErrorModel.h"
#include "tests/analysis/ToyModel.h"

#include <random>

namespace halfwise::test {

/// Restrictions on a random search problem.
struct SearchShape {
    bool hasEqualSizes = false;
    bool roundsOnlyWeights = false;
    std::size_t outputs = 1;
};

/// A chain of seven layers, five of them with weights, and an error model of random effects.
struct RandomSearch {
    RandomSearch(unsigned seed, SearchShape shape, const Plan& start = {})
        : random(seed), model(layers(shape)), units(model.graph, start), errors(units, {})
    {
        const Program program = Program::link(model.graph, 0, {}, true);
        Probe probe{{}, std::vector(program.steps.size(), Probe::Work::Computes)};
        for (const Slot& slot : program.slots) {
            ProbedValue& value = probe.slots.emplace_back(ProbedValue{.isMeasured = true, .peak = 1});
            if (shape.roundsOnlyWeights && slot.kind != Slot::Kind::Weight)
                continue;
            value.squaredError = 1e-7;
            for (std::size_t output = 0; output < shape.outputs; ++output)
                value.effect.at(output) = std::pow(10, -5 - 3 * fraction());
        }
        errors.add(program, Program::link(model.graph, 0, Plan::uniform(DType::Fp16), true), probe);
    }

    double fraction() { return static_cast<double>(random() % 1000) / 1000; }

    std::vector<ToyLayer> layers(SearchShape shape)
    {
        std::vector<ToyLayer> all;
        for (const char* name : {"a", "b", "c", "d", "e", "f", "g"}) {
            const std::size_t size = shape.hasEqualSizes ? 8 : 1 + random() % 64;
            const bool hasWeight = all.size() % 3 != 2;
            all.push_back({name, {hasWeight ? timesWeight(1, size) : toyFunction("neg", std::negate())}});
        }
        return all;
    }

    /// Returns the least `cost` of any assignment that `fits`.
    double bruteForce(const std::function<bool(const Assignment&)>& fits,
                      const std::function<double(const Assignment&)>& cost) const
    {
        double least = HUGE_VAL;
        for (unsigned bits = 0; bits < 1U << units.size(); ++bits) {
            Assignment assignment;
            for (std::size_t unit = 0; unit < units.size(); ++unit)
                assignment.push_back((bits >> unit & 1U) != 0);
            least = fits(assignment) ? std::min(least, cost(assignment)) : least;
        }
        return least;
    }

    double bytesOf(const Assignment& assignment) const { return static_cast<double>(units.bytesUnder(assignment)); }
    double someTolerance() { return errors.estimate(units.all(false)) * (0.1 + 0.8 * fraction()); }
    double leastBytesWithin(double tolerance) const
    {
        return bruteForce([&](const Assignment& each) { return errors.estimate(each) <= tolerance; },
                          [&](const Assignment& each) { return bytesOf(each); });
    }

    std::mt19937 random;
    ToyModel model;
    Units units;
    ErrorModel errors;
};

} // namespace halfwise::test
