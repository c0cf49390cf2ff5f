// Allocates inside a JNI critical region until that fails. JNI forbids it, but HotSpot only throws an error.
#include <jni.h>

extern "C" JNIEXPORT void JNICALL Java_Critical_allocate(JNIEnv *env, jclass, jbyteArray pinned) {
    void *bytes = env->GetPrimitiveArrayCritical(pinned, nullptr);
    while (env->NewByteArray(100000) != nullptr) {}
    env->ReleasePrimitiveArrayCritical(pinned, bytes, 0);
}
