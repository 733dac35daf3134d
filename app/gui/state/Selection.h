#pragma once

#include "app/gui/state/OpenModules.h"

namespace halfwise {

/// The one selected module or tensor, and the modules that are open around it, which all panels share.
class Selection : public QObject
{
    Q_OBJECT

public:
    explicit Selection(const ModelState& modelState) : m_modelState(modelState), m_openModules(modelState) {}

    std::optional<Item> item() const { return m_item; }
    /// Returns the selected module, or the owner of the selected tensor.
    std::optional<std::size_t> module() const
    {
        if (!m_item)
            return std::nullopt;
        return m_item->kind == Item::Kind::Tensor ? m_modelState.tree()->ownerOf(m_item->index) : m_item->index;
    }
    void select(Item item)
    {
        m_item = {item.kind, item.index};
        emit changed();
    }
    void reset() { m_item.reset(); }
    OpenModules& openModules() { return m_openModules; }
    const OpenModules& openModules() const { return m_openModules; }

signals:
    void changed();
    /// Asks the Operations page to show the operations of the selected module.
    void operationsWanted();
    /// Asks the module tree to select the selected module or tensor in every repeated block of the network.
    void everyBlockWanted();
    /// Asks the module tree to list and select what a filter finds.
    void filterWanted(const QString& filter);

private:
    const ModelState& m_modelState;
    std::optional<Item> m_item;
    OpenModules m_openModules;
};

} // namespace halfwise
