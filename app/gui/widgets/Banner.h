#pragma once

#include <QLabel>
#include <QPushButton>
#include <QToolButton>

#include <functional>

namespace halfwise {

/// A coloured strip with a few lines of plain text, and at most one button that acts on them.
class Banner : public QWidget
{
    Q_OBJECT

public:
    enum class Closing { Never, ByButton };

    explicit Banner(Closing closing, QWidget* parent = nullptr);

    void display(const QString& text, const QColor& color, const QString& actionName = {},
                 std::function<void()> action = {});
    /// Shows a framed word after the banner's text. An empty word hides the frame.
    void setMark(const QString& word, const QString& toolTip, const QColor& color);
    QString text() const { return m_text->text(); }
    QPushButton& button() const { return *m_button; }

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QLabel* m_text = new QLabel;
    QLabel* m_mark = new QLabel;
    QPushButton* m_button = new QPushButton;
    QColor m_color;
    std::function<void()> m_action;
};

} // namespace halfwise
