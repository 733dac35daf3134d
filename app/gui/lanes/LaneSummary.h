#pragma once

#include "app/gui/lanes/LaneModel.h"

#include <QCoreApplication>
#include <QFontMetrics>

namespace halfwise {

/// Sums up the rows of a lane in a few patterns, the largest first.
class LaneSummary
{
    Q_DECLARE_TR_FUNCTIONS(LaneSummary)

public:
    LaneSummary() = default;
    /// If `holdsTheRest`, several rows are "everything else", since the other lanes name what they hold.
    LaneSummary(const ModuleTree& tree, const std::vector<LaneModel::Row>& rows, bool holdsTheRest);

    /// Returns one line that fits the width: whole patterns, or else the ends of the names with their counts.
    QString line(const QFontMetrics& metrics, int width) const;
    /// Returns the width of a line with the first few patterns.
    int wantedWidth(const QFontMetrics& metrics) const;
    /// Returns a line for each of the first patterns, and one that counts the rest.
    QStringList lines() const;

private:
    /// The first of some patterns, and how many rows are left after each.
    struct Wording {
        QStringList patterns;
        std::vector<std::size_t> rowsLeft;

        QString joined(qsizetype count, const QString& separator = QStringLiteral(",  ")) const;
        qsizetype countWithin(const QFontMetrics& metrics, int width) const;
    };

    const Wording& shortest() const { return m_brief.patterns.isEmpty() ? m_whole : m_brief; }

    Wording m_whole;
    Wording m_brief;
};

} // namespace halfwise
