#pragma once

#include "app/gui/Document.h"

namespace halfwise {

/// The models and projects that were opened last, in this window or an earlier one.
class Recents : public QObject
{
    Q_OBJECT

public:
    struct Entry {
        Project project; ///< with no plans
        QString file;    ///< of a saved project

        QString title() const;
        QString place() const;
    };

    explicit Recents(Document& document);

    /// The latest first, without those whose files have gone.
    static std::vector<Entry> all();
    void clear();

signals:
    void changed();

private:
    void noteDocument();

    Document& m_document;
    QString m_bareTitle; ///< of weights that were opened last, and may yet get their model
};

} // namespace halfwise
