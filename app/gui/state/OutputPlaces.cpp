#include "app/gui/state/OutputPlaces.h"

#include "app/gui/state/QtText.h"
#include "app/process/Installation.h"
#include "app/sources/InputFiles.h"
#include "app/sources/Project.h"

#include <QDir>
#include <QStandardPaths>

namespace halfwise {
namespace {

bool takesOutputs(const QString& folder)
{
    const QFileInfo place(folder);
    if (folder.isEmpty() || !place.isDir() || !place.isWritable())
        return false;
    const auto liesIn = [&](const QString& root) {
        const QString canonical = QFileInfo(root).canonicalFilePath();
        return !canonical.isEmpty() && (place.canonicalFilePath() + '/').startsWith(canonical + '/');
    };
    return !liesIn(QStandardPaths::writableLocation(QStandardPaths::GenericCacheLocation)) &&
           !liesIn(qt(examplePath().parent_path().string())) &&
           !liesInHubCache(std::filesystem::path(folder.toStdString()) / "output");
}

} // namespace

QString folderBeside(const Model& model)
{
    if (!model.hasWeightsHere())
        return {};
    const CaptureRequest named = portableName(model);
    const std::size_t function = named.source.rfind(".py:");
    const std::string source = function == std::string::npos ? named.source : named.source.substr(0, function) + ".py";
    for (const std::string& path : {named.weights, source}) {
        if (const QFileInfo file(qt(path)); file.exists())
            return QFileInfo(QDir::cleanPath(file.absoluteFilePath())).path();
    }
    return {};
}

QString folderForOutputs(QStringList candidates)
{
    candidates += QStandardPaths::writableLocation(QStandardPaths::DocumentsLocation);
    const auto found = std::ranges::find_if(candidates, takesOutputs);
    return found == candidates.end() ? QDir::homePath() : *found;
}

QString unusedStem(const QString& folder, const QString& stem, const QStringList& suffixes)
{
    const QString first = QDir(folder).filePath(stem);
    QString path = first;
    const auto isTaken = [&](const QString& suffix) {
        const QFileInfo file(path + suffix);
        return file.exists() || file.isSymLink();
    };
    for (int number = 2; std::ranges::any_of(suffixes, isTaken); ++number)
        path = first + '-' + QString::number(number);
    return path;
}

} // namespace halfwise
