#pragma once

#include "app/gui/welcome/Recents.h"
#include "app/gui/welcome/Recovery.h"
#include "app/sources/Examples.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QListWidget>

namespace halfwise {

/// The first screen, which offers to open a model by name or file, recent work, recovered work or an example.
class WelcomePage : public QWidget
{
    Q_OBJECT

public:
    WelcomePage(const JobQueue& jobs, Recents& recents, Recovery& recovery, QWidget* parent = nullptr);

signals:
    void pathChosen(const QString& path);
    void exampleChosen(const halfwise::Example& example);
    void recentChosen(const halfwise::Project& project, const QString& file);
    void fileDialogWanted();
    void folderDialogWanted();
    /// Asks the main window to call `proceed` once the user has agreed to lose any unsaved work.
    void consentWanted(const std::function<void()>& proceed);

protected:
    void showEvent(QShowEvent* event) override;

private:
    QLayout* buildOpening();
    QLayout* buildLists();
    void listRecents();
    void listLeftovers();

    Recovery& m_recovery;
    QLineEdit* m_name = new QLineEdit;
    QListWidget* m_recentList = nullptr;
    QVBoxLayout* m_leftovers = new QVBoxLayout;
    std::vector<Recents::Entry> m_recents;
};

} // namespace halfwise
