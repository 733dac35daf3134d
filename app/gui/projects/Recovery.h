#pragma once

#include "app/gui/Workflow.h"

#include <QDateTime>
#include <QLockFile>

namespace halfwise {

/// Keeps unsaved plans in a project file of its own, which outlives the window only if that ends abruptly.
class Recovery : public QObject
{
    Q_OBJECT

public:
    struct Leftover {
        QString file;
        Project project;
        QDateTime time;
    };

    Recovery(Document& document, Workflow& workflow);
    ~Recovery() override;

    /// Those of windows that no longer run, the latest first.
    static std::vector<Leftover> leftovers();
    /// Its file goes once the work is safe with this window.
    void recover(const Leftover& leftover);
    void discard(const Leftover& leftover);

signals:
    void leftoversChanged();

private:
    void write();

    Document& m_document;
    Workflow& m_workflow;
    QString m_file;
    QLockFile m_lock;
    QTimer m_pause;
    QString m_recovering;
    QString m_recovered;
    std::optional<JobRunner> m_writer; ///< a write waits for the disk
};

} // namespace halfwise
