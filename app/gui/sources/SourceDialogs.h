#pragma once

#include "app/gui/controllers/Controllers.h"
#include "app/gui/state/WindowState.h"

#include <QWidget>

namespace halfwise {

/// Shows the dialogs that name a model, and hands their answers to the controllers. Each dialog keeps its contents
/// after it closes, so that the user can correct a mistyped name.
class SourceDialogs : public QObject
{
    Q_OBJECT

public:
    /// A function that runs an action once the user has agreed to lose any unsaved work.
    using Consent = std::function<void(const std::function<void()>&)>;

    SourceDialogs(QWidget& window, WindowState& state, Controllers& controllers, Consent consent);

    /// Opens the dialog in which the user names a model, such as by hub id. `weights` is its checkpoint, or "".
    void askForName(const std::string& weights = {});
    /// Opens the dialog for picking a model class in the file `code`. `weights` defaults to the open bare checkpoint.
    void askForCode(const std::string& code = {}, const std::string& weights = {});
    void askToWatch();
    void askToFit();
    void askToDiff();

private:
    void askForComponent(const CaptureRequest& pipeline, const QStringList& components);
    /// Returns the path of the open checkpoint if it has no model attached, and otherwise "".
    std::string bareWeights() const;
    /// Calls `attach` if `weights` is the open bare checkpoint, and otherwise `open` once the user has agreed to it.
    void attachOrOpen(const std::string& weights, const std::function<void()>& attach,
                      const std::function<void()>& open);

    QWidget& m_window;
    WindowState& m_state;
    OpeningController& m_opening;
    AttachController& m_attaching;
    WatchController& m_watching;
    FileTasks& m_files;
    Consent m_consent;
};

} // namespace halfwise
