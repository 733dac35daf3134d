#pragma once

#include "core/report/SearchReport.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>

namespace halfwise {

/// The fields that say what a search is to find.
class GoalBar : public QWidget
{
    Q_OBJECT

public:
    explicit GoalBar(QWidget* parent = nullptr);

    /// Throws a bad-input error that says what is allowed.
    SearchGoal goal() const;

signals:
    void returnPressed();

private:
    QComboBox* m_target = new QComboBox;
    QComboBox* m_kind = new QComboBox;
    QLineEdit* m_tolerance = new QLineEdit;
    QLineEdit* m_size = new QLineEdit;
    QLineEdit* m_headroom = new QLineEdit;
    QCheckBox* m_ignoresLoss = new QCheckBox;
};

} // namespace halfwise
