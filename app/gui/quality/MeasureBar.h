#pragma once

#include "core/report/quality/Metrics.h"

#include <QLineEdit>
#include <QPushButton>

namespace halfwise {

/// The fields in which the user chooses metrics and requirements.
class MeasureBar : public QWidget
{
    Q_OBJECT

public:
    explicit MeasureBar(QWidget* parent = nullptr);

    /// Returns what the user has entered. Throws, naming what is allowed, if an entry is invalid.
    Measure measure() const;

signals:
    void edited();
    void returnPressed();

private:
    std::vector<std::string> checkedMetrics() const;

    QPushButton* m_metrics = new QPushButton;
    QLineEdit* m_own = new QLineEdit;
    QLineEdit* m_requirements = new QLineEdit;
    QLineEdit* m_tokens = new QLineEdit;
};

} // namespace halfwise
