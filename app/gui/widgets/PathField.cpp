#include "app/gui/widgets/PathField.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QDropEvent>
#include <QFileDialog>
#include <QMenu>
#include <QMimeData>
#include <QPushButton>

namespace halfwise {

std::string typedPath(const QString& text)
{
    const QString path = text.trimmed();
    return (path.startsWith("~/") ? QDir::homePath() + path.mid(1) : path).toStdString();
}

QStringList droppedPaths(const QDropEvent& event, int most)
{
    const QList<QUrl> urls = event.mimeData()->urls();
    QStringList paths;
    if (urls.size() <= most && std::ranges::all_of(urls, &QUrl::isLocalFile)) {
        for (const QUrl& url : urls)
            paths += QDir::cleanPath(url.toLocalFile());
    }
    return paths;
}

QString droppedPath(const QDropEvent& event)
{
    return droppedPaths(event, 1).value(0);
}

QString sampleFileFilter()
{
    return PathField::tr("Samples (%1)")
        .arg("*.txt *.csv *.tsv *.json *.jsonl *.parquet *.gz *.wav *.flac *.mp3 *.png *.jpg *.safetensors *.npz *.h5");
}

PathField::PathField(const char* name, Kind kind, QString filter, const QString& placeholder)
    : m_kind(kind), m_filter(std::move(filter))
{
    m_line->setObjectName(name);
    m_line->setPlaceholderText(placeholder);
    setFocusProxy(m_line);
    connect(m_line, &QLineEdit::editingFinished, this, [this] {
        if (m_line->isModified()) {
            m_line->setModified(false);
            emit chosen();
        }
    });

    auto* button = new QPushButton(tr("Browse…"));
    button->setObjectName(QString(name) + "Browse");
    button->setAutoDefault(false);
    if (kind == Kind::FileOrFolder) {
        button->setText(tr("Browse"));
        button->setMenu(new QMenu(button));
        button->menu()->addAction(tr("File…"), this, [this] { browse(false); });
        button->menu()->addAction(tr("Folder…"), this, [this] { browse(true); });
    } else {
        connect(button, &QPushButton::clicked, this, [this] { browse(false); });
    }
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_line, 1);
    layout->addWidget(button);
}

void PathField::setPath(const std::string& path)
{
    m_line->setText(qt(path));
}

void PathField::browse(bool forFolder)
{
    const QDir own = QFileInfo(qt(path())).absoluteDir();
    auto* dialog = new QFileDialog(this, {}, !path().empty() && own.exists() ? own.path() : m_folder,
                                   m_filter + tr(";;All files (*)"));
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setFileMode(forFolder ? QFileDialog::Directory : QFileDialog::ExistingFile);
    if (m_kind == Kind::NewFile) {
        dialog->setFileMode(QFileDialog::AnyFile);
        dialog->setAcceptMode(QFileDialog::AcceptSave);
        dialog->setOption(
            QFileDialog::DontConfirmOverwrite); // the code that writes the file decides whether to replace it
    }
    connect(dialog, &QFileDialog::fileSelected, this, [this](const QString& path) {
        m_line->setText(path);
        emit chosen();
    });
    dialog->open();
}

} // namespace halfwise
