#pragma once

#include "app/gui/tree/LaneModel.h"

#include <QLabel>
#include <QTableView>

namespace halfwise {

/// One dtype's part of the model, with its total. Whatever is dropped anywhere on it takes that dtype.
class Lane : public QWidget
{
    Q_OBJECT

public:
    Lane(Document& document, const LaneStyle& style, QWidget* parent = nullptr);

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dragLeaveEvent(QDragLeaveEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void refresh();
    void setHovered(bool hovered);

    Document& m_document;
    Precision m_precision;
    LaneModel m_model;
    QLabel* m_total = new QLabel;
    QLabel* m_hint = new QLabel;
    QLabel* m_preview = new QLabel; ///< of the bytes that a drop would bring
    QTableView* m_list = new QTableView;
    bool m_hovered = false;
    std::optional<Document::Move> m_previewed; ///< while its drag hovers, and the plan stays the same
};

} // namespace halfwise
