// An agent that makes vmStructs describe a copy of G1's table of regions in which one is missing.
// The JVM does not read vmStructs, so only a tool that attaches later is misled.
#include <cstdint>
#include <cstring>
#include <dlfcn.h>
#include <jvmti.h>
#include <string>

static uintptr_t word(const std::string &name) {
    return *static_cast<uintptr_t *>(dlsym(RTLD_DEFAULT, ("gHotSpotVMStruct" + name).c_str()));
}

template <class T> static T &at(uintptr_t address) { return *reinterpret_cast<T *>(address); }

// The cell with the offset or the address of a field. Later releases put G1 before the type's name.
static uintptr_t &cell(const std::string &type, const char *field, const char *column = "Offset") {
    for (uintptr_t entry = word("s");; entry += word("EntryArrayStride")) {
        std::string own = at<char *>(entry + word("EntryTypeNameOffset"));
        if ((own == type || own == "G1" + type) && !strcmp(at<char *>(entry + word("EntryFieldNameOffset")), field))
            return at<uintptr_t>(entry + word(std::string("Entry") + column + "Offset"));
    }
}

static void JNICALL lose_region(jvmtiEnv *, JNIEnv *, jthread) {
    uintptr_t heap = at<uintptr_t>(cell("Universe", "_collectedHeap", "Address"));
    uintptr_t table = heap + cell("G1CollectedHeap", "_hrm") + cell("HeapRegionManager", "_regions");
    size_t length = at<size_t>(table + cell("HeapRegionTable", "_length"));
    static uintptr_t *copy = new uintptr_t[length];
    memcpy(copy, at<void *>(table + cell("HeapRegionTable", "_base")), length * sizeof *copy);
    copy[2] = 0;
    cell("HeapRegionTable", "_base") = reinterpret_cast<uintptr_t>(&copy) - table;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *, void *) {
    jvmtiEnv *jvmti;
    vm->GetEnv(reinterpret_cast<void **>(&jvmti), JVMTI_VERSION_1_0);
    jvmtiEventCallbacks callbacks = {};
    callbacks.VMInit = lose_region;
    jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
    return jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_VM_INIT, nullptr);
}
