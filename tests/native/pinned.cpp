// The native method of Pinned.java.
#include <jni.h>
#include <unistd.h>

extern "C" JNIEXPORT void JNICALL Java_Pinned_pin(JNIEnv *env, jclass, jbyteArray array) {
    *static_cast<volatile jbyte *>(env->GetPrimitiveArrayCritical(array, nullptr)) = 1;
    for (;;) pause();
}
