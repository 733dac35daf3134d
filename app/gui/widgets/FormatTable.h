#pragma once

#include "core/report/HarmReport.h"

#include <QTableView>

namespace halfwise {

/// A table of what each low-bit format does to one weight. It shows only the columns that some row has figures for.
class FormatTable : public QTableView
{
public:
    struct Content {
        std::vector<std::pair<Precision, FormatEffect>> effects;
        QString measure;                  ///< What the harms are. Empty if they are unknown.
        std::optional<Precision> planned; ///< The format to show in bold.
        QString hint;                     ///< Stands in place of an empty table.
    };

    explicit FormatTable(QWidget* parent = nullptr);

    /// Replaces the rows. The selected format stays selected, if it is among them.
    void display(Content content);
    std::optional<Precision> selectedFormat() const;
    void selectFormat(std::optional<Precision> format);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    class Rows;

    Rows* m_rows;
};

} // namespace halfwise
