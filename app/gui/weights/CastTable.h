#pragma once

#include "core/checkpoint/WeightProfile.h"

#include <QFrame>
#include <QLabel>

namespace halfwise {

/// Shows the range of the selected weights, and what a cast to each floating dtype would do to them.
class CastTable : public QFrame
{
    Q_OBJECT

public:
    explicit CastTable(QWidget* parent = nullptr);

    void display(const QString& name, const WeightProfile& profile);

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    enum Column { Overflow, Flushed, Subnormal, Error, ColumnCount };

    void showName();

    QString m_name;
    WeightProfile m_profile;
    QLabel* m_title = new QLabel;
    QLabel* m_range = new QLabel;
    PerPlanDType<std::array<QLabel*, ColumnCount>> m_cells{};
};

} // namespace halfwise
