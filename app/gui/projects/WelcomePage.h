#pragma once

#include "app/gui/Prompts.h"
#include "app/gui/projects/Recents.h"
#include "app/gui/projects/Recovery.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QListWidget>

namespace halfwise {

/// Where to begin: a model's name, a file, recent work, work that a crash has left, and the examples.
class WelcomePage : public QWidget
{
    Q_OBJECT

public:
    WelcomePage(Workflow& workflow, Prompts& prompts, Recents& recents, Recovery& recovery, QWidget* parent = nullptr);

protected:
    void showEvent(QShowEvent* event) override;

private:
    QLayout* buildOpening();
    QLayout* buildLists();
    void listRecents();
    void listLeftovers();

    Workflow& m_workflow;
    Prompts& m_prompts;
    Recovery& m_recovery;
    QLineEdit* m_name = new QLineEdit;
    QListWidget* m_recentList = nullptr;
    QVBoxLayout* m_leftovers = new QVBoxLayout;
    std::vector<Recents::Entry> m_recents;
};

} // namespace halfwise
