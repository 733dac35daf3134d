#pragma once

#include "app/gui/weights/WeightTableModel.h"

#include <QTableView>

namespace halfwise {

/// The tensors with their ranges, to sort and to drag. It follows and sets the document's selection.
class WeightTable : public QTableView
{
    Q_OBJECT

public:
    WeightTable(Document& document, WeightScan& scan, QWidget* parent = nullptr);

private:
    void showSelection();

    Document& m_document;
    WeightTableModel m_model;
    bool m_selecting = false; ///< while the view and the document tell each other of a selection
};

} // namespace halfwise
