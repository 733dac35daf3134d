#include "app/gui/widgets/ProgressRow.h"

#include <QBoxLayout>
#include <QLabel>
#include <QProgressBar>

namespace halfwise {

ProgressRow::ProgressRow(BackgroundWork& work, Showing showing, const char* cancelName)
    : m_cancel(new QPushButton(tr("Cancel")))
{
    constexpr int kSteps = 1000;
    auto* bar = new QProgressBar;
    bar->setTextVisible(false);
    bar->setFixedSize(fontMetrics().averageCharWidth() * 28, fontMetrics().height() * 3 / 4);
    m_cancel->setObjectName(cancelName);
    auto* stage = new QLabel;
    stage->setTextFormat(Qt::PlainText);
    stage->setMinimumWidth(1);
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(bar);
    layout->addWidget(m_cancel);
    layout->addWidget(stage, 1);
    hide();

    m_delay.setSingleShot(true);
    m_delay.setInterval(std::chrono::milliseconds(300));
    connect(&m_delay, &QTimer::timeout, this, &QWidget::show);
    connect(&work, &BackgroundWork::busyChanged, this, [this, showing](bool busy) {
        if (!busy)
            m_delay.stop();
        if (!busy || showing == Showing::AtOnce)
            setVisible(busy);
        else if (!m_delay.isActive())
            m_delay.start();
    });
    connect(&work, &BackgroundWork::progressed, this, [=](double fraction, const QString& text) {
        // A bar paints each value at once, and a pass can report hundreds of them together.
        bar->setUpdatesEnabled(false);
        bar->setRange(0, fraction < 0 ? 0 : kSteps);
        bar->setValue(qRound(fraction * kSteps));
        bar->setUpdatesEnabled(true);
        stage->setText(QString(text).replace('\n', ": "));
    });
    connect(m_cancel, &QPushButton::clicked, &work, &BackgroundWork::cancel);
}

} // namespace halfwise
