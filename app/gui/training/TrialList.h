#pragma once

#include "app/gui/Document.h"
#include "app/gui/training/TrialListModel.h"

#include <QTableView>

namespace halfwise {

/// The legend of the curves, in which a run is chosen, hidden, taken up again or removed.
class TrialList : public QTableView
{
    Q_OBJECT

public:
    explicit TrialList(Document& document, QWidget* parent = nullptr);

signals:
    void recipeAdopted(const halfwise::Recipe& recipe);

private:
    TrialListModel m_model;
};

} // namespace halfwise
