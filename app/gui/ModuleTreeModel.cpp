#include "app/gui/ModuleTreeModel.h"

#include "app/gui/Style.h"
#include "core/base/Text.h"

#include <QFont>
#include <QGuiApplication>
#include <fmt/core.h>

namespace halfwise {
namespace {

int positionIn(const std::vector<std::size_t>& ascending, std::size_t index)
{
    return static_cast<int>(std::lower_bound(ascending.begin(), ascending.end(), index) - ascending.begin());
}

} // namespace

ModuleTreeModel::ModuleTreeModel(Document& document, QObject* parent) : QAbstractItemModel(parent), m_document(document)
{
    connect(&document, &Document::aboutToOpen, this, [this] { beginResetModel(); });
    connect(&document, &Document::opened, this, [this] {
        m_marks.clear();
        endResetModel();
    });
    connect(&document, &Document::planChanged, this, &ModuleTreeModel::refresh);
    connect(&document, &Document::reportChanged, this, &ModuleTreeModel::refresh);
    connect(&document.trials(), &Trials::changed, this, [this] {
        if (findMarks())
            refresh();
    });
}

void ModuleTreeModel::mark(const std::vector<Finding>& findings)
{
    // The mark goes on every module above too, so that it shows while they are collapsed.
    const ModuleTree& tree = *m_document.tree();
    for (const Finding& finding : findings) {
        for (const std::string& path : finding.modules()) {
            for (auto module = tree.findModule(path); module;
                 module = *module == ModuleTree::kRoot ? std::nullopt : std::optional(tree.modules()[*module].parent)) {
                Severity& gravest = m_marks.try_emplace(*module, finding.severity).first->second;
                gravest = std::min(gravest, finding.severity);
            }
        }
    }
}

bool ModuleTreeModel::findMarks()
{
    const auto before = std::exchange(m_marks, {});
    if (m_document.report() && !m_document.isReportStale())
        mark(m_document.report()->findings);
    if (const Trial* trial = m_document.trials().current(); trial && trial->report.plan.trainsLike(m_document.plan()))
        mark(trial->report.outcome.findings);
    return m_marks != before;
}

void ModuleTreeModel::refresh()
{
    findMarks();
    // Any row may have changed. This repaints those in sight, without a signal for each of the others.
    emit layoutAboutToBeChanged();
    emit layoutChanged();
}

Item ModuleTreeModel::itemAt(const QModelIndex& index)
{
    return {index.internalId() % 2 == 0 ? Item::Kind::Module : Item::Kind::Tensor, index.internalId() / 2};
}

QModelIndex ModuleTreeModel::indexOf(Item item, int column) const
{
    const ModuleTree& tree = *m_document.tree();
    if (item.kind == Item::Kind::Tensor)
        return createIndex(positionIn(tree.modules()[tree.ownerOf(item.index)].tensors, item.index), column,
                           item.index * 2 + 1);
    const Module& parent = tree.modules()[tree.modules()[item.index].parent];
    const int row = item.index == ModuleTree::kRoot
                        ? 0
                        : static_cast<int>(parent.tensors.size()) + positionIn(parent.children, item.index);
    return createIndex(row, column, item.index * 2);
}

QModelIndex ModuleTreeModel::index(int row, int column, const QModelIndex& parent) const
{
    if (!hasIndex(row, column, parent))
        return {};
    if (!parent.isValid())
        return indexOf({}, column);
    const Module& module = m_document.tree()->modules()[itemAt(parent).index];
    const auto place = static_cast<std::size_t>(row);
    const std::size_t tensors = module.tensors.size();
    return createIndex(row, column,
                       place < tensors ? module.tensors[place] * 2 + 1 : module.children[place - tensors] * 2);
}

QModelIndex ModuleTreeModel::parent(const QModelIndex& child) const
{
    const Item item = itemAt(child);
    if (!child.isValid() || item == Item())
        return {};
    const ModuleTree& tree = *m_document.tree();
    return indexOf({Item::Kind::Module,
                    item.kind == Item::Kind::Tensor ? tree.ownerOf(item.index) : tree.modules()[item.index].parent});
}

int ModuleTreeModel::rowCount(const QModelIndex& parent) const
{
    if (!parent.isValid())
        return m_document.tree() ? 1 : 0;
    if (parent.column() != NameColumn || itemAt(parent).kind == Item::Kind::Tensor)
        return 0;
    const Module& module = m_document.tree()->modules()[itemAt(parent).index];
    return static_cast<int>(module.tensors.size() + module.children.size());
}

std::optional<DType> ModuleTreeModel::chipOf(Item item) const
{
    if (item.kind == Item::Kind::Tensor)
        return m_document.resolution().tensors[item.index];
    return m_document.canRun() ? m_document.resolution().modules[item.index] : m_document.uniformDType(item.index);
}

std::string ModuleTreeModel::text(Item item, int column) const
{
    const bool isTensor = item.kind == Item::Kind::Tensor;
    const std::optional<DType> chip = chipOf(item);
    if (column == NameColumn)
        return std::string(lastPart(m_document.nameOf(item)));
    if (column == DTypeColumn && !chip)
        return m_document.isMovable(item) ? "mixed" : "fixed";
    if (column == DTypeColumn)
        return fmt::format("{}{}", dtypeName(*chip), isTensor || m_document.uniformDType(item.index) ? "" : ", mixed");
    if (isTensor) {
        const TensorData& data = m_document.tree()->tensors()[item.index].data;
        return column == ShapeColumn ? formatShape(data.shape)
                                     : formatBytes(byteSize(m_document.resolution().tensors[item.index], data.count()));
    }
    const std::uint64_t bytes = m_document.totals(item.index).allBytes();
    if (column == ShapeColumn)
        return m_document.tree()->kindOf(item.index);
    return bytes > 0 ? formatBytes(bytes) : "";
}

QString ModuleTreeModel::toolTip(Item item) const
{
    const ModuleTree& tree = *m_document.tree();
    std::vector<std::string> lines{m_document.nameOf(item),
                                   m_document.isPinned(item) ? "Pinned: a search leaves it as it is." : ""};
    if (item.kind == Item::Kind::Tensor) {
        const StoredTensor& tensor = tree.tensors()[item.index];
        constexpr std::array roles{"Tensor", "Parameter", "Buffer"};
        lines.push_back(fmt::format("{} of {}, stored as {}", roles.at(static_cast<std::size_t>(tensor.role)),
                                    formatCount(tensor.data.count(), "value", "values"), dtypeName(tensor.data.dtype)));
        for (const std::size_t name : tree.namesOf(item.index))
            lines.push_back(name == item.index ? "" : "Tied to " + tree.tensors()[name].name);
        lines.emplace_back(!isPlanDType(tensor.data.dtype) ? "A plan never changes this dtype."
                           : tensor.isFixed
                               ? "It belongs to a quantised weight or a tensor subclass, so a plan never changes it."
                               : "");
        return plainToolTip(lines);
    }
    const Totals& totals = m_document.totals(item.index);
    lines.push_back(tree.kindOf(item.index));
    if (m_document.canRun())
        lines.push_back(
            fmt::format("Its own code runs in {}.", dtypeName(m_document.resolution().modules[item.index])));
    if (const Candidate* found = m_document.candidateInUse(); found && !m_document.isPinned(item)) {
        for (const WideModule& wide : found->wide)
            lines.push_back(wide.path == tree.modules()[item.index].path ? "Why: " + wide.reason + '.' : "");
    }
    lines.push_back(formatCount(totals.values, "value", "values"));
    for (std::size_t dtype = 0; dtype < kDTypeCount; ++dtype) {
        if (totals.bytes.at(dtype) > 0)
            lines.push_back(
                fmt::format("{} in {}", formatBytes(totals.bytes.at(dtype)), dtypeName(static_cast<DType>(dtype))));
    }
    return plainToolTip(lines);
}

QVariant ModuleTreeModel::data(const QModelIndex& index, int role) const
{
    if (!index.isValid())
        return {};
    const Item item = itemAt(index);
    const bool isModule = item.kind == Item::Kind::Module;
    if (role == kItemRole)
        return QVariant::fromValue(item);
    if (role == Qt::DisplayRole)
        return qt(text(item, index.column()));
    if (role == Qt::ToolTipRole)
        return toolTip(item);
    if (role == Qt::TextAlignmentRole && index.column() == SizeColumn)
        return static_cast<int>(Qt::AlignRight | Qt::AlignVCenter);
    if (role == Qt::ForegroundRole && index.column() == ShapeColumn)
        return mutedText(QGuiApplication::palette());
    if (role == Qt::DecorationRole && index.column() == NameColumn && isModule && m_marks.contains(item.index))
        return severityIcon(m_marks.at(item.index));
    if (role == Qt::DecorationRole && index.column() == ShapeColumn && m_document.isPinned(item))
        return pinIcon(QGuiApplication::palette().color(QPalette::Text));
    if (role == Qt::FontRole && index.column() == NameColumn && !isModule) {
        QFont font;
        font.setItalic(true);
        return font;
    }
    if (const auto chip = role == ChipRole ? chipOf(item) : std::nullopt)
        return static_cast<int>(*chip);
    if (role == MixtureRole && isModule && !m_document.uniformDType(item.index) && m_document.isMovable(item)) {
        QVariantList bytes;
        for (const DType dtype : kPlanDTypes)
            bytes += static_cast<double>(m_document.totals(item.index).bytesOf(dtype));
        return bytes;
    }
    return {};
}

QVariant ModuleTreeModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount)
        return {};
    if (role == Qt::DisplayRole)
        return QStringList{tr("Name"), tr("Dtype"), tr("Class or shape"), tr("Size")}[section];
    if (role == Qt::ToolTipRole)
        return QStringList{tr("Modules, and their tensors in italics"),
                           tr("The dtype under the plan. A bar shows the mix of bytes beneath a module."),
                           tr("A module's class, or a tensor's shape"),
                           tr("Bytes under the plan, summed per module. Tied tensors count once.")}[section];
    if (role == Qt::TextAlignmentRole)
        return static_cast<int>((section == SizeColumn ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
    return {};
}

Qt::ItemFlags ModuleTreeModel::flags(const QModelIndex& index) const
{
    const bool movable = index.isValid() && m_document.isMovable(itemAt(index));
    return QAbstractItemModel::flags(index) | (movable ? Qt::ItemIsDragEnabled : Qt::NoItemFlags);
}

QMimeData* ModuleTreeModel::mimeData(const QModelIndexList& indexes) const
{
    return packItems(indexes, m_document.generation());
}

} // namespace halfwise
