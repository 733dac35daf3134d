#pragma once

#include "core/diagram/ModelFlow.h"

#include <QWidget>

namespace halfwise {

/// A row of buttons for the levels from the model's down to the one that is shown.
class Breadcrumb : public QWidget
{
    Q_OBJECT

public:
    explicit Breadcrumb(QWidget* parent = nullptr);

    void setLevel(const ModelFlow& flow, std::size_t level);
    void clear();

signals:
    void levelChosen(std::size_t level);

private:
    std::vector<std::size_t> m_levels;
};

} // namespace halfwise
