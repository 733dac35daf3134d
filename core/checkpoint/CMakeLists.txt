halfwise_library(checkpoint
    SOURCES Checkpoint.cpp Conventions.cpp Conversion.cpp ForeignFormats.cpp ModelFolder.cpp Npz.cpp LinkedEntries.cpp
            Pt2Archive.cpp Pt2Weights.cpp Safetensors.cpp SafetensorsHeader.cpp TensorData.cpp WeightProfile.cpp
            ZipArchive.cpp ZipWriter.cpp TensorUse.cpp
            hdf5/Copy.cpp hdf5/Datasets.cpp hdf5/Driver.cpp hdf5/Library.cpp hdf5/Lzf.cpp hdf5/Reader.cpp
            hdf5/Writer.cpp
            torch/ChunkedTensor.cpp torch/Distributed.cpp torch/LegacyTorch.cpp torch/Pickle.cpp torch/PickleOps.cpp
            torch/SavedObject.cpp torch/TensorNames.cpp torch/TorchArchive.cpp torch/TorchPickle.cpp
    PUBLIC halfwise::numeric
    PRIVATE OpenMP::OpenMP_CXX PkgConfig::hdf5 PkgConfig::liblzf PkgConfig::libzip PkgConfig::zlib)
