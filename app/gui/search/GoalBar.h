#pragma once

#include "core/report/SearchReport.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>

namespace halfwise {

/// The fields in which the user sets the goal of a search.
class GoalBar : public QWidget
{
    Q_OBJECT

public:
    explicit GoalBar(QWidget* parent = nullptr);

    /// Returns the search goal that the user has entered. Throws, naming the allowed values, if an entry is invalid.
    SearchGoal goal() const;

signals:
    void returnPressed();

private:
    QComboBox* m_target = new QComboBox;
    QComboBox* m_kind = new QComboBox;
    QLineEdit* m_tolerance = new QLineEdit;
    QLineEdit* m_size = new QLineEdit;
    QLineEdit* m_requirements = new QLineEdit;
    QLineEdit* m_headroom = new QLineEdit;
    QCheckBox* m_ignoresLoss = new QCheckBox;
};

} // namespace halfwise
