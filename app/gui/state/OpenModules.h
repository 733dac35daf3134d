#pragma once

#include "app/gui/state/ModelState.h"

#include <set>

namespace halfwise {

/// The modules whose children show, as rows of the module tree and as marks in the plots along the model. Every other
/// module stands for its whole subtree. A module stays open while one above it is closed, as a row of a tree does.
class OpenModules : public QObject
{
    Q_OBJECT

public:
    explicit OpenModules(const ModelState& modelState);

    const std::set<std::size_t>& all() const { return m_open; }
    bool isOpen(std::size_t module) const { return m_open.contains(module); }
    /// Opens a module, and with it an only child such as a ModuleList, which would show nothing new by itself.
    void open(std::size_t module);
    void close(std::size_t module);
    /// Opens what a model opens with, which is all above its repeated blocks, and closes the rest.
    void showBlocks();

signals:
    /// Emitted from the event loop, once for all changes since. It is not emitted when a model is opened.
    void changed();

private:
    void announce();

    const ModelState& m_modelState;
    std::set<std::size_t> m_open;
    std::vector<std::string> m_openBefore; ///< The paths of the open modules, while the model is reloaded.
    QString m_titleBefore;
    bool m_isAnnouncing = false;
};

} // namespace halfwise
