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
    /// `rounding` sets how the plan rounds, and shows among the fields of a budget.
    explicit GoalBar(QWidget* rounding, QWidget* parent = nullptr);

    /// Returns the search goal that the user has entered, which may take its metrics from the Quality page's `measure`.
    /// Throws, naming the allowed values, if an entry is invalid.
    SearchGoal goal(const Measure& measure) const;
    /// Shows the size and the kind of a goal that has a size, which may have been set elsewhere.
    void showSizeOf(const SearchGoal& goal);

signals:
    void edited();
    void returnPressed();

private:
    enum Kind { Tolerance, Size, Requirements, Budget };

    /// Gives a field its names and its tooltip, and a width of some digits.
    void prepare(QLineEdit* field, const char* name, const QString& title, int digits, const QString& explanation);
    QWidget* buildDTypeFields();
    QWidget* buildBudgetFields(QWidget* rounding);

    QComboBox* m_target = new QComboBox;
    QComboBox* m_kind = new QComboBox;
    QLineEdit* m_tolerance = new QLineEdit;
    QLineEdit* m_size = new QLineEdit;
    QLineEdit* m_requirements = new QLineEdit;
    QLineEdit* m_headroom = new QLineEdit;
    QCheckBox* m_ignoresLoss = new QCheckBox;
    QLineEdit* m_formats = new QLineEdit;
    QComboBox* m_metric = new QComboBox;
};

} // namespace halfwise
