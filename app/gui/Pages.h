#pragma once

#include "app/gui/Workflow.h"

#include <QTabWidget>

namespace halfwise {

/// The weights and the last run, one at a time. It turns to whichever has something new to show.
class Pages : public QTabWidget
{
    Q_OBJECT

public:
    Pages(Document& document, Workflow& workflow, QWidget* parent = nullptr);

signals:
    void runRequested();
    void sourceRequested();

private:
    QString m_title; ///< of the document, which keeps it when its model is attached
};

} // namespace halfwise
