#pragma once

#include "app/gui/weights/WeightScan.h"

namespace halfwise {

/// The measured columns of the tree. A tensor's are those of its values. A module's are the worst of its activations
/// and of those beneath it or, before a run, of its weights.
class TreeFigures
{
public:
    struct Figures {
        std::optional<double> peak;
        std::optional<double> headroom;
        std::optional<double> error;
    };

    TreeFigures(const Document& document, const WeightScan& scan) : m_document(document), m_scan(scan) {}

    Figures of(Item item) const;
    void forget() { m_modules.clear(); }

private:
    void gather() const;

    const Document& m_document;
    const WeightScan& m_scan;
    mutable std::vector<Figures> m_modules; ///< empty until they are needed
};

} // namespace halfwise
