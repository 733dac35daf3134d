#pragma once

#include "app/gui/controllers/opening/OpeningController.h"
#include "app/gui/welcome/Recents.h"
#include "app/gui/welcome/Recovery.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QListWidget>

namespace halfwise {

/// The first screen, which offers the three usual tasks, and to open a model, recent or recovered work, or an example.
class WelcomePage : public QWidget
{
    Q_OBJECT

public:
    WelcomePage(const OpeningController& opening, Recents& recents, Recovery& recovery, QWidget* parent = nullptr);

signals:
    void pathChosen(const QString& path);
    void exampleChosen(const halfwise::Example& example);
    void recentChosen(const halfwise::Project& project, const QString& file);
    void fileDialogWanted();
    void folderDialogWanted();
    void watchWanted();
    void fitWanted();
    void diffWanted();
    /// Asks the main window to call `proceed` once the user has agreed to lose any unsaved work.
    void consentWanted(const std::function<void()>& proceed);

protected:
    void showEvent(QShowEvent* event) override;

private:
    QLayout* buildOpening();
    QLayout* buildTasks();
    QLayout* buildLists();
    void listExamples(const std::vector<Example>& examples);
    void listRecents();
    void listLeftovers(const std::vector<Recovery::Leftover>& leftovers);

    Recents& m_recents;
    Recovery& m_recovery;
    QLineEdit* m_name = new QLineEdit;
    QListWidget* m_recentList = nullptr;
    QListWidget* m_exampleList = nullptr;
    QVBoxLayout* m_leftovers = new QVBoxLayout;
    std::vector<Recents::Entry> m_listed;
    std::vector<Example> m_examples;
};

} // namespace halfwise
