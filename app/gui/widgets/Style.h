#pragma once

// The colours and text conversions that every panel shares.

#include "app/gui/state/QtText.h"
#include "core/plan/Precision.h"
#include "core/report/RunReport.h"

#include <QColor>
#include <QIcon>
#include <QPalette>
#include <QString>

class QBoxLayout;
class QLabel;
class QSplitter;
class QTableView;
class QVBoxLayout;
class QWidget;

namespace halfwise {

/// Returns the colour of a precision's lane, or grey if it has no lane. Always show the name along with the colour.
QColor laneColor(Precision precision);
/// Returns the colour of a dtype, a format or a file's own encoding, by its name. An encoding has that of its bits.
QColor colorNamed(const std::string& precision);
/// Returns rich text that shows sizes by dtype and format, each with its colour.
QStringList sharesAsHtml(const std::vector<std::pair<std::string, std::uint64_t>>& shares);
QColor severityColor(Severity severity);
QColor successColor();
/// Returns the colour of a severity, or with none that of success.
QColor verdictColor(std::optional<Severity> severity);
QColor underflowColor();
/// Returns the colour of a heat map's cell for a value from 0 to 1.
QColor heatColor(double heat);
QColor histogramColor(const QPalette& palette);
/// Returns a blend with this `share` of `color`, and the rest of `background`.
QColor tinted(const QColor& background, const QColor& color, double share);
/// Returns the colour of secondary text.
QColor mutedText(const QPalette& palette);

/// Returns a triangle for an error, a diamond for a warning, and a dot for a note.
QIcon severityIcon(Severity severity);
QIcon pinIcon(const QColor& color);
QIcon tieIcon(const QColor& color);
QIcon swatchIcon(const QColor& color);
QIcon applicationIcon();

/// Gives a table tight rows that are selected whole, with no grid and no frame.
void styleAsList(QTableView& table);
/// Makes a table keep its rows' original order until a heading is clicked. A third click brings that order back.
void sortOnRequest(QTableView& table);

/// Returns a bold label that shows its text as plain text.
QLabel* headingLabel(const QString& text, double scale = 1);
QLabel* mutedLabel(const QString& text = {});

/// Returns a splitter of widgets, each with its percentage of the room. No drag can collapse one of them.
QSplitter* splitterOf(Qt::Orientation orientation, const std::vector<std::pair<QWidget*, int>>& parts);
/// Gives a panel a vertical layout with no margins at its sides, and with the spacing that all panels share.
QVBoxLayout* panelLayout(QWidget* panel, int topMargin = 0);

/// Adds a field to a row, with its name before it and some room after it.
void addLabelled(QBoxLayout& row, const QString& name, QWidget* field);

/// Names a form's fields, and the buttons beside them, after their labels, for screen readers.
void nameFields(const QWidget& form);

/// Returns a tooltip that shows the lines as plain text. Qt would otherwise take a name such as "<b>" for markup.
QString plainToolTip(const std::vector<std::string>& lines);

} // namespace halfwise
