#include "app/gui/widgets/findings/SourceView.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QClipboard>
#include <QFontDatabase>
#include <QGuiApplication>
#include <QScrollBar>
#include <QTextBlock>

namespace halfwise {
namespace {

constexpr int kGutterWidth = 7; ///< The characters before a line of code: its number and its sign.

bool isOfStatement(const SourceLine& line)
{
    return line.role != SourceLine::Role::Context;
}

} // namespace

SourceView::SourceView(const ModelState& modelState, const FindingsList& findings, QWidget* parent)
    : QWidget(parent), m_modelState(modelState)
{
    m_place->setObjectName("findingPlace");
    m_place->setTextFormat(Qt::PlainText);
    m_place->setTextInteractionFlags(Qt::TextSelectableByMouse);
    m_place->setMinimumWidth(1);
    m_copy->setObjectName("copyReplacement");
    m_copy->setText(tr("Copy Replacement"));
    m_copy->setToolTip(tr("Copies the line of your code in a form that PyTorch accepts."));
    m_code->setObjectName("sourceCode");
    m_code->setAccessibleName(tr("The finding's code"));
    m_code->setReadOnly(true);
    m_code->setFrameShape(QFrame::NoFrame);
    m_code->setLineWrapMode(QPlainTextEdit::NoWrap);
    m_code->setTabChangesFocus(true);
    m_code->setMinimumHeight(fontMetrics().height() * 2);
    QFont fixed = QFontDatabase::systemFont(QFontDatabase::FixedFont);
    fixed.setPointSizeF(font().pointSizeF() * 0.92);
    m_code->setFont(fixed);

    auto* heading = new QHBoxLayout;
    heading->setContentsMargins(6, 2, 2, 0);
    heading->addWidget(m_place, 1);
    heading->addWidget(m_copy);
    QVBoxLayout* layout = panelLayout(this);
    layout->setSpacing(2);
    layout->addLayout(heading);
    layout->addWidget(m_code, 1);
    setBackgroundRole(QPalette::Base);
    setAutoFillBackground(true);
    hide();

    connect(m_copy, &QPushButton::clicked, this,
            [this] { QGuiApplication::clipboard()->setText(qt(m_finding.replacement)); });
    connect(&findings, &FindingsList::currentFindingChanged, this,
            [this, &findings] { display(findings.currentFinding()); });
}

void SourceView::display(const Finding* finding)
{
    setVisible(finding && !finding->source.empty());
    if (!finding || std::tie(finding->source, finding->code, finding->replacement) ==
                        std::tie(m_finding.source, m_finding.code, m_finding.replacement))
        return;
    m_finding = *finding;
    m_place->setText(qt(printable(m_finding.source.substr(m_finding.source.rfind('/') + 1))));
    m_place->setToolTip(plainToolTip({m_finding.source}));
    m_copy->setVisible(!m_finding.replacement.empty());
    showLines(statementOf(m_finding));
    m_reader.start(
        {}, [this, wanted = m_finding, folder = m_modelState.model().file.parent_path()](const Progress& /*progress*/) {
            return [this, lines = sourceExcerpt(wanted, folder)] { showLines(lines); };
        });
}

void SourceView::showLines(std::vector<SourceLine> lines)
{
    m_lines = std::move(lines);
    QStringList texts;
    for (SourceLine& line : m_lines) {
        constexpr std::array kSigns{" ", "▶", "−", "+"};
        texts += (line.number > 0 ? QString::number(line.number) : QString()).rightJustified(kGutterWidth - 3) + ' ' +
                 kSigns.at(static_cast<std::size_t>(line.role)) + ' ' +
                 qt(printable(qt(line.text).replace('\t', "    ").toStdString()));
    }
    m_code->setPlainText(texts.join('\n'));
    colorLines();
    scrollToStatement();
}

void SourceView::colorLines()
{
    QList<QTextEdit::ExtraSelection> marks;
    QTextBlock block = m_code->document()->firstBlock();
    for (const SourceLine& line : m_lines) {
        QTextEdit::ExtraSelection mark{QTextCursor(block), {}};
        if (isOfStatement(line)) {
            const QColor color = line.role == SourceLine::Role::Added ? successColor() : severityColor(Severity::Error);
            mark.format.setBackground(tinted(palette().color(QPalette::Base), color, 0.2));
            mark.format.setProperty(QTextFormat::FullWidthSelection, true);
        } else {
            mark.cursor.movePosition(QTextCursor::EndOfBlock, QTextCursor::KeepAnchor);
            mark.format.setForeground(mutedText(palette()));
        }
        marks += mark;
        block = block.next();
    }
    m_code->setExtraSelections(marks);
}

void SourceView::scrollToStatement()
{
    const auto first = static_cast<int>(std::ranges::find_if(m_lines, isOfStatement) - m_lines.begin());
    const auto length = static_cast<int>(std::ranges::count_if(m_lines, isOfStatement));
    const int visible = m_code->viewport()->height() / m_code->fontMetrics().lineSpacing();
    m_code->verticalScrollBar()->setValue(first - std::max(visible - length, 0) / 2);
}

void SourceView::changeEvent(QEvent* event)
{
    if (event->type() == QEvent::PaletteChange)
        colorLines();
}

void SourceView::resizeEvent(QResizeEvent* /*event*/)
{
    QMetaObject::invokeMethod(this, &SourceView::scrollToStatement, Qt::QueuedConnection); // once the text has its size
}

} // namespace halfwise
