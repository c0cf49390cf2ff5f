// A profiler that holds JVMTI's capability to sample allocations, and allocates in its callback.
// It prints the number of its samples as the JVM ends.

#include <jvmti.h>

#include <atomic>
#include <cstdio>

static std::atomic<long> samples;

static void JNICALL sampled(jvmtiEnv*, JNIEnv* jni, jthread, jobject, jclass, jlong) {
    if (++samples % 16 == 0) jni->DeleteLocalRef(jni->NewCharArray(100));
}

extern "C" JNIEXPORT jint Agent_OnLoad(JavaVM* vm, char*, void*) {
    jvmtiEnv* jvmti;
    jvmtiCapabilities capabilities = {};
    capabilities.can_generate_sampled_object_alloc_events = 1;
    jvmtiEventCallbacks callbacks = {};
    callbacks.SampledObjectAlloc = sampled;
    return vm->GetEnv((void**)&jvmti, JVMTI_VERSION_11) || jvmti->AddCapabilities(&capabilities) ||
           jvmti->SetEventCallbacks(&callbacks, sizeof callbacks) ||
           jvmti->SetHeapSamplingInterval(32768) ||
           jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, nullptr);
}

extern "C" JNIEXPORT void Agent_OnUnload(JavaVM*) { printf("samples %ld\n", samples.load()); }
