#pragma once

#include <QDockWidget>

namespace halfwise {

/// A panel that the user can move, float and close, and that takes no room while it has nothing to show.
class Dock : public QDockWidget
{
    Q_OBJECT

public:
    Dock(const char* name, const QString& title, QWidget* panel);

    /// Shows or hides the dock when its panel gains or loses its content. One that the user has closed stays closed.
    void setHasContent(bool hasContent);
    /// Shows the dock, even if it is empty or closed.
    void reveal();
    /// Hides the dock if it is empty, and shows only because it was revealed.
    void hideIfEmpty();
    /// True if the user has closed the dock while it had content.
    bool isClosed() const { return m_isClosed; }
    /// Restores `isClosed` from an earlier start.
    void restoreClosed(bool isClosed);
    /// Returns the action for the View menu.
    QAction& action() const { return *m_action; }

protected:
    void closeEvent(QCloseEvent* event) override;

private:
    void setClosed(bool isClosed);
    void setShown(bool isShown);

    QAction* m_action;
    bool m_hasContent = false;
    bool m_isClosed = false;
};

} // namespace halfwise
