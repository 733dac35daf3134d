#pragma once

// The colours and text conversions that every panel shares.

#include "core/numeric/DType.h"
#include "core/report/RunReport.h"

#include <QColor>
#include <QIcon>
#include <QPalette>
#include <QString>

class QBoxLayout;
class QLabel;
class QTableView;
class QWidget;

namespace halfwise {

/// Safe for colour-blind readers, and always shown with the dtype's name.
QColor laneColor(Precision precision);
QColor severityColor(Severity severity);
QColor successColor();
QColor underflowColor();
/// For a heat from 0 to 1.
QColor heatColor(double heat);
QColor histogramColor(const QPalette& palette);
/// `share` of `color` over `background`.
QColor tinted(const QColor& background, const QColor& color, double share);
/// For secondary text.
QColor mutedText(const QPalette& palette);

/// A triangle for an error, a diamond for a warning, a dot for a note.
QIcon severityIcon(Severity severity);
QIcon pinIcon(const QColor& color);
QIcon tieIcon(const QColor& color);
QIcon applicationIcon();

/// Tight rows that are selected whole, with no grid and no frame.
void styleAsList(QTableView& table);
/// It keeps its model's order until a heading is clicked, and a third click brings that back.
void sortOnRequest(QTableView& table);

/// Both show plain text.
QLabel* headingLabel(const QString& text, double scale = 1);
QLabel* mutedLabel(const QString& text = {});

/// A field with its name before it, and some room after.
void addLabelled(QBoxLayout& row, const QString& name, QWidget* field);

/// Gives each label's text to the field inside its buddy, and to the buttons beside that, for screen readers.
void nameFields(const QWidget& form);

inline QString qt(std::string_view text)
{
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// Lines of plain text for a tooltip, which would otherwise take a name such as "<b>" for markup.
QString plainToolTip(const std::vector<std::string>& lines);

} // namespace halfwise
