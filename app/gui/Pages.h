#pragma once

#include "app/gui/training/TrainingPanel.h"

#include <QTabWidget>

namespace halfwise {

/// The last run, the weights and the training runs, one at a time. It turns to whichever has something new to show.
class Pages : public QTabWidget
{
    Q_OBJECT

public:
    Pages(Document& document, Workflow& workflow, QWidget* parent = nullptr);

    void train() { m_training->train(); }
    /// What a record would be saved of, while this page shows.
    Workflow::Recorded recorded() const
    {
        return currentWidget() == m_training ? Workflow::Recorded::Training : Workflow::Recorded::Run;
    }

signals:
    void saveRequested();
    void runRequested();
    void sourceRequested();

private:
    TrainingPanel* m_training;
    QString m_title; ///< of the document, which keeps it when its model is attached
};

} // namespace halfwise
