#include "core/report/quality/SamplePreview.h"

#include "core/base/JsonFields.h"

namespace halfwise {

HALFWISE_JSON(SamplePreview, ("sample", sample), ("input", input, OmittedIfEmpty),
              ("question", question, OmittedIfEmpty), ("length", length, OmittedIfEmpty),
              ("label", label, OmittedIfEmpty), ("picture", picture, OmittedIfEmpty),
              ("picture_width", pictureWidth, OmittedIfEmpty), ("sound", sound, OmittedIfEmpty))
HALFWISE_JSON(DataView, ("roles", roles, Defaulted), ("columns", columns, Defaulted), ("assigned", assigned, Defaulted),
              ("samples", samples, Defaulted), ("of", of, Defaulted), ("notes", notes, Defaulted),
              ("problem", problem, Defaulted))

} // namespace halfwise
