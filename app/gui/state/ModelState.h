#pragma once

#include "app/gui/state/Item.h"
#include "app/sources/Capture.h"
#include "core/base/Text.h"
#include "core/report/record/Record.h"

#include <QObject>

namespace halfwise {

/// The model that the window has open. Only `WindowState` replaces it.
class ModelState : public QObject
{
    Q_OBJECT

public:
    /// Returns the module tree, or null until a model is open.
    const std::shared_ptr<const ModuleTree>& tree() const { return m_tree; }
    const Model& model() const { return m_model; }
    const QString& title() const { return m_title; }
    /// Returns a counter that grows each time a model is opened. It reveals results and drags from an earlier model.
    int generation() const { return m_generation; }
    bool canRun() const { return m_tree && m_tree->checkpoint().hasGraph; }
    /// True if a run record is open: it has a module tree and no weights.
    bool isRecord() const { return m_tree && Record::isRecord(m_tree->checkpoint()); }
    /// True if the open file is a checkpoint with weights but no graph, which cannot run.
    bool isBareCheckpoint() const { return m_tree && !canRun() && !isRecord(); }
    std::uint64_t storedBytes() const { return m_storedBytes; }
    std::string nameOf(Item item) const
    {
        return item.kind == Item::Kind::Tensor ? m_tree->tensors()[item.index].name
                                               : moduleLabel(m_tree->modules()[item.index].path);
    }

signals:
    void aboutToOpen();
    /// Emitted once a model has been opened or reloaded. No other signal reports what that does to the `WindowState`.
    void opened();

private:
    friend struct WindowState;

    Model m_model;
    std::shared_ptr<const ModuleTree> m_tree;
    QString m_title;
    int m_generation = 0;
    std::uint64_t m_storedBytes = 0;
};

} // namespace halfwise
